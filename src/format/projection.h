#pragma once

#include <optional>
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
  // `stored` is the layout of the batch's own schema, which is mapped to the format's.
  Status Append(const BatchHeader& header, const ArrowLayout& stored, BatchSource& batch,
                std::string& out);

 private:
  // Chosen columns that are stored as neighbours, whose buffers are read together, or that are all
  // missing from the batch.
  struct Run {
    size_t first_node = 0;
    size_t end_node = 0;
    std::vector<Field> missing;
  };
  // A part of the projected body: a range of the stored one, or else the nulls of missing columns.
  struct Piece {
    int64_t offset = 0;
    int64_t size = 0;
    std::string nulls;
  };

  Projection() = default;
  void FindRuns(const ArrowLayout& stored);
  Status AppendRecords(const BatchHeader& header, const ArrowLayout& stored, BatchSource& batch,
                       std::string& out);
  // These add a run to `projected_`, and return its part of the body.
  Result<Piece> SelectNulls(const Run& run);
  Piece Select(const ArrowLayout& stored, const Run& run);

  std::span<const Field> fields_;
  std::vector<int32_t> columns_;
  std::optional<SchemaId> schema_;  // Of the batches that `runs_` is for.
  std::vector<Run> runs_;
  std::vector<Piece> pieces_;
  ArrowMessage stored_;
  ArrowMessage projected_;
};

}  // namespace freshet
