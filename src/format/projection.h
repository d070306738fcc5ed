#pragma once

#include <span>
#include <string>
#include <vector>

#include "format/arrow_message.h"
#include "format/batch.h"
#include "format/table_format.h"

namespace freshet {

// Cuts columns out of Arrow batches by copying their buffers as they are stored. The format
// outlives it. Not thread-safe.
class Projection {
 public:
  // `columns` are positions in strictly ascending order. Fails with kInvalidProjection.
  static Result<Projection> Make(const TableFormat& format, std::span<const int32_t> columns);

  // Appends the batch with only those columns. As in Fluss, it loses its statistics and keeps the
  // CRC of the whole batch, which clients do not check when they project.
  // `stored` is the layout of the batch's own schema. Columns that it lacks are given as nulls.
  Status Append(const BatchHeader& header, const ArrowLayout& stored, BatchSource& batch,
                std::string& out);

 private:
  // The nodes of neighbouring columns, whose buffers are read together.
  struct Run {
    size_t first_node;
    size_t end_node;
  };
  struct Piece {
    int64_t offset = 0;
    int64_t size = 0;
  };

  explicit Projection(const ArrowLayout& layout) : layout_(&layout) {}
  Status AppendRecords(const BatchHeader& header, const ArrowLayout& stored, BatchSource& batch,
                       std::string& out);
  // Adds the chosen columns from `width` on to `projected_`, and returns their part of the body.
  Result<std::string> SelectNulls(size_t width);
  // Adds a run to `projected_`, and returns the part of the stored body that it needs.
  Piece Select(const Run& run);

  const ArrowLayout* layout_;
  std::vector<int32_t> columns_;
  std::vector<Run> runs_;
  std::vector<Piece> pieces_;
  ArrowMessage stored_;
  ArrowMessage projected_;
};

}  // namespace freshet
