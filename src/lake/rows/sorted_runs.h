#pragma once

#include "lake/rows/file_writer.h"

// Files that are sorted by key, in which a key's row of the greatest offset counts.
namespace freshet {

// Writes rows of any order as runs. The space outlives it.
class RunWriter {
 public:
  RunWriter(const FileSpace& space, DataFile model);

  // Batches come in the order of their offsets, and have the columns of RunColumns().
  Status Add(const Batch& batch);
  Status Finish(Files& files);

 private:
  Status Flush();

  const FileSpace& space_;
  const DataFile model_;
  const Columns columns_;
  std::shared_ptr<ArrowWriter> rows_;
  Files files_;
};

// A layout's columns without the one that repeats the offset.
std::vector<Field> RunColumns(const FileLayout& layout);

enum class Deletes : uint8_t { kKeep, kDrop };
// The rows of one bucket's runs, by key. `fields` have the key, the offset and the kind.
Result<BatchStream> MergeRuns(const FileSpace& space, const Files& files, std::vector<Field> fields,
                              Deletes deletes);

}  // namespace freshet
