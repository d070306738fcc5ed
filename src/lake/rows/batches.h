#pragma once

#include <arrow/record_batch.h>

#include <functional>
#include <span>

#include "format/arrow_writer.h"
#include "lake/arrow_status.h"
#include "lake/data_file.h"

// Rows on their way to and from the lake are Arrow's record batches, in the types of Freshet's
// logs.
namespace freshet {

using Batch = std::shared_ptr<arrow::RecordBatch>;
// Gives null at the end.
using BatchStream = std::move_only_function<Result<Batch>()>;

// Some columns, with the layout that borrows them.
struct Columns {
  explicit Columns(std::vector<Field> all) : fields(std::move(all)), layout(fields) {}
  Columns(const Columns&) = delete;
  Columns& operator=(const Columns&) = delete;

  // The column exists.
  [[nodiscard]] size_t Find(std::string_view name) const;
  [[nodiscard]] std::shared_ptr<ArrowWriter> NewWriter() const {
    return std::make_shared<ArrowWriter>(layout, RowFormat::kCompacted, SIZE_MAX);
  }

  const std::vector<Field> fields;
  const ArrowLayout layout;
};

inline Field KindField() { return {std::string(kKindColumn), {TypeKind::kTinyInt, false}}; }

Result<std::shared_ptr<arrow::Schema>> SchemaOf(const ArrowLayout& layout);
// The batch keeps the writer, which takes no more rows.
Result<Batch> BatchOf(const std::shared_ptr<const ArrowWriter>& rows);
// The batch has the layout's columns, and outlives the view.
Result<ArrowView> ViewOf(const Batch& batch, const ArrowLayout& layout);

// The values of a column of numbers that has no nulls.
template <typename T>
std::span<const T> NumbersOf(const Batch& batch, std::string_view name) {
  const auto& data = *batch->column_data(batch->schema()->GetFieldIndex(name));
  return {data.template GetValues<T>(1), static_cast<size_t>(data.length)};
}

Result<Batch> TakeRows(const Batch& batch, std::span<const uint32_t> rows);
// The rows for whose number `wanted` is true.
Result<Batch> KeepRows(const Batch& batch, const auto& wanted) {
  std::vector<uint32_t> rows;
  for (uint32_t row = 0; std::cmp_less(row, batch->num_rows()); ++row) {
    if (wanted(row)) rows.push_back(row);
  }
  return std::ssize(rows) == batch->num_rows() ? batch : TakeRows(batch, rows);
}

}  // namespace freshet
