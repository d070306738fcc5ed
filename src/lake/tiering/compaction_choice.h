#pragma once

#include "lake/data_file.h"

// Which of one bucket's files to merge. A row is rewritten about once for each fourfold growth of
// its file.
namespace freshet {

// The most files that one merge reads.
constexpr size_t kMaxMergeInputs = 32;

// Neighbouring small files, or none.
Files ChooseSmallFiles(Files files, int64_t target_bytes);

struct RunChoice {
  Files files;
  bool oldest = false;  // Whether no other file has older rows.
};
RunChoice ChooseRuns(Files files, int64_t target_bytes);

}  // namespace freshet
