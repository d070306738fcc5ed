#include "rowset/rowset_writer.h"

#include <algorithm>

#include "format/schema_mapping.h"

namespace freshet {
namespace {

// A group is the unit of pruning, and of a query's parallel work.
constexpr size_t kGroupRows = 122'880;
constexpr size_t kStepRows = 4096;

bool HasBounds(const DataType& type) {
  using enum TypeKind;
  return IsInteger(type) || type.kind == kDate || IsTimestamp(type) ||
         (type.kind == kDecimal && !IsWideDecimal(type));
}

template <typename Number>
void Widen(const ArrowView::Node& data, size_t stride, ColumnRange& range) {
  auto [least, most] = range.bounds.value_or(std::pair(INT64_MAX, INT64_MIN));
  for (size_t row = 0; row < data.length; ++row) {
    if (data.IsNull(row)) continue;
    const auto number = int64_t{Load<Number>(data.values + row * stride)};
    least = std::min(least, number);
    most = std::max(most, number);
  }
  if (least <= most) range.bounds = {least, most};
}

void Widen(const ArrowLayout::Node& node, const ArrowView::Node& data, ColumnRange& range) {
  range.has_nulls = range.has_nulls || data.validity != nullptr;
  if (!HasBounds(*node.type)) return;
  switch (node.width) {
    case 1:
      Widen<int8_t>(data, node.width, range);
      break;
    case 2:
      Widen<int16_t>(data, node.width, range);
      break;
    case 4:
      Widen<int32_t>(data, node.width, range);
      break;
    default:
      Widen<int64_t>(data, node.width, range);
  }
}

}  // namespace

RowsetWriter::RowsetWriter(Rowset& rowset, const RowShape& shape, size_t buffer_bytes)
    : rowset_(rowset), shape_(shape), buffer_bytes_(buffer_bytes) {
  buffer_.emplace(shape.layout, RowFormat::kCompacted, SIZE_MAX);
  rowset.meta.columns = IdsOfColumns(shape.fields);
  rowset.meta.ranges.resize(shape.fields.size());
}

size_t RowsetWriter::Room() const { return std::min(kGroupRows - buffer_->rows(), kStepRows); }

Status RowsetWriter::Add(const ArrowView& rows, size_t begin, size_t end) {
  while (begin < end) {
    const size_t stop = std::min(end, begin + Room());
    buffer_->AddRange(rows, std::exchange(begin, stop), stop);
    TRY(FlushIfFull());
  }
  return {};
}

Status RowsetWriter::Add(const ArrowView& rows, std::span<const uint32_t> chosen) {
  while (!chosen.empty()) {
    const size_t count = std::min(chosen.size(), Room());
    buffer_->AddRows(rows, chosen.first(count));
    chosen = chosen.subspan(count);
    TRY(FlushIfFull());
  }
  return {};
}

Status RowsetWriter::FlushIfFull() {
  return Room() == 0 || buffer_->bytes() >= buffer_bytes_ ? Flush() : Status();
}

Status RowsetWriter::Open() {
  if (writer_) return {};
  file_ = TRY(rowset_.files->disk().Open(rowset_.files->rows_path(), OpenMode::kCreate));
  writer_ = TRY(rowset_.files->format().Create(file_, shape_.layout));
  return {};
}

Status RowsetWriter::Flush() {
  TRY(Open());
  const ArrowView rows = buffer_->View();
  const size_t count = buffer_->rows();
  if (count == 0) return {};
  for (size_t i = 0; i < shape_.fields.size(); ++i) {
    const size_t node = shape_.layout.column_nodes[i];
    Widen(shape_.layout.nodes[node], rows.nodes[node], rowset_.meta.ranges[i]);
  }
  for (size_t row = 0; row < count; ++row) {
    if (IsDelete(rows, row)) deletes_.Add(OffsetAt(rows, row));
  }
  rowset_.meta.rows += static_cast<int64_t>(count);
  TRY(writer_->Write(rows, count));
  buffer_.emplace(shape_.layout, RowFormat::kCompacted, SIZE_MAX);
  return {};
}

Status RowsetWriter::Finish(OffsetSet superseded) {
  TRY(Flush());
  TRY(writer_->Close());
  TRY(file_->Sync());
  RowsetMeta& meta = rowset_.meta;
  meta.bytes = static_cast<int64_t>(TRY(file_->Size()));
  meta.deletes = deletes_.size();
  meta.supersedes = superseded.size();
  if (meta.deletes == 0 && meta.supersedes == 0) return {};
  return rowset_.files->WriteMarks({std::move(superseded), std::move(deletes_)});
}

}  // namespace freshet
