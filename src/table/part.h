#pragma once

#include <string>
#include <vector>

#include "table/row_merger.h"

namespace freshet {

// Where a part of a transaction goes, and how it is written there. The partition need not exist
// yet.
struct Target {
  auto operator<=>(const Target&) const = default;

  TableId table{};
  std::string partition;  // Its name.
  int32_t bucket = 0;
  std::vector<int32_t> columns;  // As WriteMode::targets, in the schema of the batch.
  MergeMode merge = MergeMode::kEngine;
  GenerationId generation{};  // Of the partition, when the rows were routed.
};

// One batch for one bucket: a log's batch, or an encoded WriteBatch.
struct Part {
  Target target;
  std::string batch;
  // For a batch of rows: if not empty, a byte for each. One that is not 0 makes it a delete of the
  // whole row.
  std::string deletes;
};

}  // namespace freshet
