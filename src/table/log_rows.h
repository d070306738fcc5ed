#pragma once

#include <functional>

#include "format/arrow_writer.h"
#include "rowset/offset_set.h"
#include "rowset/row_shape.h"
#include "table/bucket_reader.h"

namespace freshet {

// One batch of a log, as stored rows. It is valid while it is being visited.
struct LogRows {
  [[nodiscard]] size_t count() const { return header.record_count; }
  [[nodiscard]] ChangeType ChangeOf(size_t row) const {
    return changes.empty() ? ChangeType::kAppend : static_cast<ChangeType>(changes[row]);
  }
  // Copies the rows that are neither old images nor in `hidden`, and the deletes only if asked.
  void CopyLive(const OffsetSet& hidden, bool with_deletes, ArrowWriter& out) const;

  const BatchHeader& header;
  const Annotation& annotation;
  std::string_view changes;
  const ArrowView& view;  // A column that the batch's schema lacks has no rows.
};

// Fails unless the table's owner has agreed that readers do without a batch that cannot be decoded.
Status CheckMaySkip(const TableInfo& table, const BucketId& bucket, OffsetRange batch,
                    std::string_view why);

// Decodes a bucket's log. The arguments outlive it. Not thread-safe.
class LogDecoder {
 public:
  using Visitor = std::function<Result<bool>(const LogRows&)>;

  LogDecoder(BucketReader& bucket, const Table& table, const RowShape& shape)
      : bucket_(bucket), table_(table), shape_(shape) {}

  // Visits the batches that start within `offsets`, until `visit` returns false. Returns the offset
  // after the last. `table` has the schema of each, and `shape` may be of any of its schemas.
  Result<Offset> Read(OffsetRange offsets, Annotations annotations, const Visitor& visit);
  // Visits one whole batch of the bucket, from wherever it was read.
  Result<bool> Decode(const BatchHeader& header, std::string_view batch,
                      const Annotation& annotation, const Visitor& visit);

  // An append is not decompressed, so it can turn out not to be rows. Such a batch is passed over
  // if this is set, and is otherwise dealt with by CheckMaySkip().
  std::function<void(OffsetRange, const Error&)> on_set_aside;

 private:
  BucketReader& bucket_;
  const Table& table_;
  const RowShape& shape_;
  std::optional<TableFormat> earlier_;
  // From the schema of the last batch to the shape.
  std::optional<std::pair<SchemaId, SchemaMapping>> mapping_;
  std::vector<int64_t> row_offsets_;
  std::string signs_;
  ArrowView view_{&shape_.layout};
};

}  // namespace freshet
