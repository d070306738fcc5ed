#pragma once

#include <memory>
#include <optional>

#include "fluss/records.hpp"
#include "format/arrow_reader.h"
#include "format/arrow_writer.h"
#include "format/batch.h"
#include "open_table.h"

namespace freshet::client {

// Rows that came together, as a reader of some columns sees them. Not changed once it is shared.
class Rows {
 public:
  [[nodiscard]] const Columns& columns() const { return *shown_; }
  // The value may borrow from `space`. A nested one is in the table's KV format.
  [[nodiscard]] Value Get(size_t row, size_t column, std::string& space) const;
  // The rows in Arrow's layout, if they are held so.
  [[nodiscard]] const ArrowView* arrow() const { return view_ ? &*view_ : nullptr; }

  fluss::TableBucket bucket;
  int64_t base_offset = -1;  // -1 for rows that are not from a log.
  int64_t timestamp = -1;
  size_t count = 0;
  fluss::ChangeType only_change = fluss::ChangeType::Insert;
  std::string changes;  // One for each row, or none if all are `only_change`.

 private:
  friend class RowDecoder;

  std::shared_ptr<const Columns> shown_;
  // Either these, with the buffers in one of the last two,
  std::optional<ArrowView> view_;
  std::optional<ArrowReader> reader_;
  std::optional<ArrowWriter> writer_;
  // or these.
  std::string bytes_;
  std::vector<Value> values_;
};

// A value that keeps what it borrows from alive.
struct HeldValue {
  std::shared_ptr<const void> owner;
  const DataType* type = nullptr;
  RowFormat format = RowFormat::kCompacted;
  Value value;
  std::string space;
};

// Turns what servers send into rows of the chosen columns, whichever schema it was written in.
// Thread-safe.
class RowDecoder {
 public:
  // No positions chooses every column.
  RowDecoder(std::shared_ptr<const OpenTable> table, std::vector<size_t> positions);

  [[nodiscard]] const OpenTable& table() const { return *table_; }
  // The columns for a fetch to ask for, or none for all.
  [[nodiscard]] std::span<const int32_t> projection() const { return projection_; }

  // `projected` says that the batch has only the columns of projection().
  [[nodiscard]] Outcome<std::shared_ptr<Rows>> FromLog(const BatchHeader& header,
                                                       std::string_view batch,
                                                       bool projected) const;
  [[nodiscard]] Outcome<std::shared_ptr<Rows>> FromValues(
      std::span<const std::string_view> values) const;
  // The rows of all of the runs, in Arrow's layout.
  [[nodiscard]] Outcome<std::shared_ptr<Rows>> Join(std::span<const fluss::detail::Run> runs) const;

 private:
  [[nodiscard]] std::shared_ptr<Rows> NewRows(size_t count) const;
  // Adds the chosen values of a row that was written in `stored`.
  Done AddRow(const Columns& stored, std::string_view row, Rows& rows) const;

  std::shared_ptr<const OpenTable> table_;
  std::vector<size_t> positions_;
  std::shared_ptr<const Columns> shown_;
  std::vector<int32_t> projection_;
  std::unique_ptr<const Columns> projected_;
};

inline fluss::TableBucket PublicBucket(const BucketId& id) {
  return {std::to_underlying(id.table), id.index,
          id.partition.transform([](PartitionId each) { return std::to_underlying(each); })};
}

}  // namespace freshet::client
