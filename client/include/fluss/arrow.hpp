#pragma once

#include "fluss/scan.hpp"
#include "fluss/table.hpp"

// The calls that take or give Arrow's C++ objects. They are compiled with the program, against its
// own version of Arrow. A program that makes none of them need not have Arrow at all.
#if __has_include(<arrow/c/bridge.h>) && !defined(FLUSS_WITHOUT_ARROW)
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/result.h>

namespace fluss {
namespace detail {

inline Result AppendArrow(AppendWriter& writer, const std::shared_ptr<arrow::RecordBatch>& batch,
                          WriteResult* out) {
  if (!batch) return {ErrorCode::CLIENT_ERROR, "the Arrow batch is null"};
  ArrowSchema schema;
  ArrowArray array;
  const arrow::Status exported = arrow::ExportRecordBatch(*batch, &array, &schema);
  if (!exported.ok()) return {ErrorCode::CLIENT_ERROR, exported.ToString()};
  Result result = writer.AppendArrowArray(schema, array, out);
  schema.release(&schema);
  array.release(&array);
  return result;
}

}  // namespace detail

inline Result AppendWriter::AppendArrowBatch(const std::shared_ptr<arrow::RecordBatch>& batch) {
  return detail::AppendArrow(*this, batch, nullptr);
}

inline Result AppendWriter::AppendArrowBatch(const std::shared_ptr<arrow::RecordBatch>& batch,
                                             WriteResult& out) {
  return detail::AppendArrow(*this, batch, &out);
}

inline std::shared_ptr<arrow::RecordBatch> ArrowRecordBatch::GetArrowRecordBatch() const {
  ArrowSchema schema;
  ArrowArray array;
  Export(&schema, &array);
  auto imported = arrow::ImportRecordBatch(&array, &schema);
  if (!imported.ok()) throw std::runtime_error(imported.status().ToString());
  return imported.MoveValueUnsafe();
}

}  // namespace fluss
#endif
