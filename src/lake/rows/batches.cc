#include "lake/rows/batches.h"

#include <arrow/array/array_primitive.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/exec.h>

#include "format/arrow_interface.h"

namespace freshet {
namespace {

Result<Batch> Import(const ArrowView& rows, size_t count,
                     const std::shared_ptr<const void>& owner) {
  ArrowSchema schema;
  ArrowArray array;
  ExportArrow(rows, 0, count, owner, schema, array);
  return Checked(arrow::ImportRecordBatch(&array, &schema));
}

}  // namespace

size_t Columns::Find(std::string_view name) const {
  return std::ranges::find(fields, name, &Field::name) - fields.begin();
}

Result<std::shared_ptr<arrow::Schema>> SchemaOf(const ArrowLayout& layout) {
  return TRY(Import({&layout, std::vector<ArrowView::Node>(layout.nodes.size())}, 0, nullptr))
      ->schema();
}

Result<Batch> BatchOf(const std::shared_ptr<const ArrowWriter>& rows) {
  return Import(rows->View(), rows->rows(), rows);
}

Result<ArrowView> ViewOf(const Batch& batch, const ArrowLayout& layout) {
  ArrowSchema schema;
  ArrowArray array;
  TRY(Checked(arrow::ExportRecordBatch(*batch, &array, &schema)));
  Result<ArrowView> view = ImportArrow(layout, schema, array);
  schema.release(&schema);
  array.release(&array);
  return view;
}

Result<Batch> TakeRows(const Batch& batch, std::span<const uint32_t> rows) {
  if (rows.empty()) return batch->Slice(0, 0);
  arrow::compute::ExecContext context(arrow::system_memory_pool());
  const arrow::UInt32Array indexes(std::ssize(rows), arrow::Buffer::Wrap(rows.data(), rows.size()));
  return TRY(Checked(arrow::compute::Take(batch, indexes,
                                          arrow::compute::TakeOptions::NoBoundsCheck(), &context)))
      .record_batch();
}

}  // namespace freshet
