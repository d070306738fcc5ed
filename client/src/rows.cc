#include "rows.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "format/batch_records.h"
#include "format/kv_batch.h"
#include "format/row.h"

namespace freshet::client {
namespace {

std::vector<Field> Select(const Columns& all, const auto& positions) {
  std::vector<Field> fields;
  fields.reserve(positions.size());
  for (const size_t position : positions) fields.push_back(all.fields[position]);
  return fields;
}

}  // namespace

Value Rows::Get(size_t row, size_t column, std::string& space) const {
  if (!view_) return values_[row * shown_->fields.size() + column];
  return view_->Read(view_->layout->column_nodes[column], row, shown_->format.kv_format, space);
}

RowDecoder::RowDecoder(std::shared_ptr<const OpenTable> table, std::vector<size_t> positions)
    : table_(std::move(table)), positions_(std::move(positions)), shown_(table_->columns) {
  const TableFormat& format = table_->format();
  if (positions_.empty()) {
    positions_.assign_range(std::views::iota(size_t{0}, shown_->fields.size()));
    return;
  }
  shown_ = std::make_shared<Columns>(Select(*shown_, positions_), format.schema_id, format);
  if (format.log_format != LogFormat::kArrow) return;
  projection_.assign_range(std::set(positions_.begin(), positions_.end()));
  projected_ =
      std::make_unique<Columns>(Select(*table_->columns, projection_), format.schema_id, format);
}

std::shared_ptr<Rows> RowDecoder::NewRows(size_t count) const {
  auto rows = std::make_shared<Rows>();
  rows->shown_ = shown_;
  rows->count = count;
  return rows;
}

// Schemas only grow at the end, so a column has the same position in all that have it.
Done RowDecoder::AddRow(const Columns& stored, std::string_view row, Rows& rows) const {
  thread_local std::vector<Value> values;
  values.resize(stored.fields.size());
  TRY(DecodeRow(stored.format.kv_format, stored.fields, row, values));
  for (const size_t position : positions_) {
    rows.values_.push_back(position < values.size() ? values[position] : Value{});
  }
  return {};
}

Outcome<std::shared_ptr<Rows>> RowDecoder::FromLog(const BatchHeader& header,
                                                   std::string_view batch, bool projected) const {
  std::shared_ptr<const Columns> schema;
  if (!projected) {
    TRY(header.CheckCrc(batch));
    schema = TRY(table_->ColumnsOf(header.schema_id));
  }
  const Columns& stored = projected ? *projected_ : *schema;
  auto rows = NewRows(header.record_count);
  rows->base_offset = std::to_underlying(header.base);
  rows->timestamp = header.timestamp.time_since_epoch().count();
  rows->only_change = fluss::ChangeType::AppendOnly;

  if (stored.format.log_format == LogFormat::kArrow &&
      (projected || std::ranges::max(positions_) < stored.fields.size())) {
    const ArrowLayout& layout = stored.format.layout;
    const ArrowRecords records =
        TRY(SplitArrowRecords(header, batch.substr(header.records_position())));
    rows->changes = records.change_types;
    rows->reader_ = TRY(ArrowReader::Open(layout, records.message, header.record_count));
    rows->view_ = {&shown_->format.layout};
    for (const size_t position : positions_) {
      const size_t node = layout.column_nodes[projected ? std::ranges::find(projection_, position) -
                                                              projection_.begin()
                                                        : position];
      rows->view_->nodes.append_range(
          std::span(rows->reader_->view().nodes).subspan(node, layout.nodes[node].end - node));
    }
    return rows;
  }
  TRY(ReadRecords(stored.format, header, batch, [&](ChangeType change, std::string_view row) {
    rows->changes.push_back(static_cast<char>(change));
    PutSized(rows->bytes_, row);
    return Status();
  }));
  for (ByteReader in(rows->bytes_); !in.done();) TRY(AddRow(stored, in.Sized(), *rows));
  return rows;
}

Outcome<std::shared_ptr<Rows>> RowDecoder::FromValues(
    std::span<const std::string_view> values) const {
  auto rows = NewRows(values.size());
  for (const std::string_view value : values) PutSized(rows->bytes_, value);
  rows->values_.reserve(values.size() * positions_.size());
  std::shared_ptr<const Columns> stored = table_->columns;
  for (ByteReader in(rows->bytes_); !in.done();) {
    const std::string_view value = in.Sized();
    if (value.size() < sizeof(SchemaId)) return Refused("the server has sent an empty value");
    if (SchemaOfValue(value) != stored->format.schema_id) {
      stored = TRY(table_->ColumnsOf(SchemaOfValue(value)));
    }
    TRY(AddRow(*stored, RowOfValue(value), *rows));
  }
  return rows;
}

Outcome<std::shared_ptr<Rows>> RowDecoder::Join(std::span<const fluss::detail::Run> runs) const {
  auto joined = NewRows(0);
  ArrowWriter& writer =
      joined->writer_.emplace(shown_->format.layout, shown_->format.kv_format, SIZE_MAX);
  for (const auto& [rows, begin, end] : runs) {
    if (joined->count == 0) {
      joined->bucket = rows->bucket;
      joined->base_offset = rows->base_offset < 0 ? 0 : rows->base_offset + begin;
    }
    joined->count += end - begin;
    if (rows->view_) writer.AddRange(*rows->view_, begin, end);
    for (size_t row = begin; row < end && !rows->view_; ++row) {
      TRY(writer.Add(std::span(rows->values_).subspan(row * positions_.size(), positions_.size())));
    }
  }
  joined->view_ = writer.View();
  return joined;
}

}  // namespace freshet::client
