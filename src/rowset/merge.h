#pragma once

#include <span>
#include <stop_token>

#include "rowset/rowset_writer.h"

namespace freshet {

struct MergeOptions {
  std::span<const Field> columns;  // The table's current ones, which the output has.
  std::span<const size_t> key;     // Among the stored columns. Empty for a log table.
  bool drop_deletes = false;
  Offset first_kept{};  // Earlier rows have expired.
  std::stop_token stop;
};

// Writes the rows of neighbouring rowsets as one and finishes it, without the rows that they
// supersede among themselves.
Status MergeRowsets(std::span<const Rowset> inputs, const MergeOptions& options,
                    RowsetWriter& output);

}  // namespace freshet
