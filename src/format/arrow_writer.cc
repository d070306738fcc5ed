#include "format/arrow_writer.h"

#include <limits>

#include "base/bytes.h"
#include "format/arrow_codec.h"
#include "format/arrow_message.h"
#include "format/row.h"
#include "format/slots.h"

namespace freshet {
namespace {

using Shape = ArrowLayout::Shape;

void PushBit(ByteBuffer& bitmap, size_t bit, bool set) {
  if (bit % 8 == 0) bitmap.AppendNumber(0, 1);
  if (set) SetBit(bitmap.data(), bit);
}

void TruncateBits(ByteBuffer& bitmap, size_t bits) {
  bitmap.Truncate(BitmapSize(bits));
  if (bits % 8 == 0) return;
  char& last = bitmap.data()[bits / 8];
  last = static_cast<char>(last & ((1 << (bits % 8)) - 1));
}

}  // namespace

void ArrowWriter::Column::PushValidity(bool valid) {
  if (!valid && nulls++ == 0) {
    for (size_t i = 0; i < length; ++i) PushBit(validity, i, true);
  }
  PushBit(validity, length, valid);
}

ArrowWriter::ArrowWriter(const ArrowLayout& layout, RowFormat nested_format, size_t max_null_bytes)
    : layout_(layout),
      nested_format_(nested_format),
      null_bytes_left_(max_null_bytes),
      columns_(layout.nodes.size()) {
  for (Column& column : columns_) column.PushOffset(0);
}

Result<Fidelity> ArrowWriter::Add(std::span<const Value> row) {
  fidelity_ = Fidelity::kExact;
  const size_t before = rows();
  for (size_t i = 0; i < row.size(); ++i) {
    const size_t index = layout_.column_nodes[i];
    const ArrowLayout::Node& node = layout_.nodes[index];
    Column& column = columns_[index];
    const Value& value = row[i];
    // The commonest values take no call.
    if (!value.null && node.shape == Shape::kVariable) {
      column.Push(true);
      column.values.Append(value.bytes);
      column.PushOffset(column.values.size());
    } else if (!value.null && node.plain_number) {
      column.Push(true);
      column.values.AppendNumber(value.number, node.width);
    } else if (!value.null && node.coding == ArrowLayout::Coding::kMicros &&
               value.nanos % kNanosPerMicro == 0 && value.number == value.number << 16 >> 16) {
      column.Push(true);
      column.values.AppendNumber(value.number * kMicrosPerMilli + value.nanos / kNanosPerMicro,
                                 sizeof(int64_t));
    } else if (const Status status = Append(index, value); !status) {
      Truncate(before);
      return Fail(status.error().code, "column '{}': {}", layout_.columns[i].name,
                  status.error().message);
    }
  }
  return fidelity_;
}

void ArrowWriter::Truncate(size_t rows) {
  for (const size_t index : layout_.column_nodes) TruncateNode(index, rows);
}

void ArrowWriter::TruncateNode(size_t index, size_t length) {
  const ArrowLayout::Node& node = layout_.nodes[index];
  Column& column = columns_[index];
  for (size_t i = length; i < column.length && column.nulls > 0; ++i)
    column.nulls -= GetBit(column.validity.data(), i) ? 0 : 1;
  TruncateBits(column.validity, column.nulls > 0 ? length : 0);
  column.length = length;
  if (node.shape == Shape::kVariable || node.shape == Shape::kList) {
    column.offsets.Truncate((length + 1) * sizeof(uint32_t));
    length = Load<uint32_t>(column.offsets.data() + length * sizeof(uint32_t));
  }
  if (node.shape == Shape::kBits) {
    TruncateBits(column.values, length);
  } else {
    column.values.Truncate(node.shape == Shape::kFixed ? length * node.width : length);
  }
  for (size_t child = index + 1; child < node.end; child = layout_.nodes[child].end)
    TruncateNode(child, length);
}

Status ArrowWriter::Append(size_t index, const Value& value) {
  if (value.null) return AppendNull(index);
  const ArrowLayout::Node& node = layout_.nodes[index];
  Column& column = columns_[index];
  const size_t position = column.Push(true);
  switch (node.shape) {
    case Shape::kBits:
      PushBit(column.values, position, value.number != 0);
      return {};
    case Shape::kFixed:
      return AppendFixed(node, value, column.values);
    case Shape::kVariable:
      column.values.Append(value.bytes);
      column.PushOffset(column.values.size());
      return {};
    case Shape::kList:
      return AppendList(index, value.bytes);
    case Shape::kStruct:
      return AppendStruct(index, value.bytes);
  }
  std::unreachable();
}

Status ArrowWriter::AppendNull(size_t index) {
  const ArrowLayout::Node& node = layout_.nodes[index];
  const size_t cost = std::max(node.width, sizeof(int32_t));
  if (cost > null_bytes_left_)
    return Fail(Errc::kTooLarge, "its nulls take too much room in Arrow");
  null_bytes_left_ -= cost;

  Column& column = columns_[index];
  const size_t position = column.Push(false);
  switch (node.shape) {
    case Shape::kBits:
      PushBit(column.values, position, false);
      break;
    case Shape::kFixed:
      column.values.AppendZeros(node.width);
      break;
    case Shape::kVariable:
      column.PushOffset(column.values.size());
      break;
    case Shape::kList:
      column.PushOffset(columns_[index + 1].length);
      break;
    case Shape::kStruct:
      for (size_t child = index + 1; child < node.end; child = layout_.nodes[child].end) {
        TRY(AppendNull(child));
      }
  }
  return {};
}

Status ArrowWriter::AppendFixed(const ArrowLayout::Node& node, const Value& value,
                                ByteBuffer& out) {
  const DataType& type = *node.type;
  if (type.kind == TypeKind::kDecimal) {
    Store(out.Extend(node.width), Unscaled(type, value));
  } else if (type.kind == TypeKind::kBinary) {
    out.Append(value.bytes);
    out.AppendZeros(node.width - value.bytes.size());
    if (value.bytes.size() != node.width) fidelity_ = Fidelity::kRounded;
  } else if (node.plain_number) {
    out.AppendNumber(value.number, node.width);
  } else {
    const __int128 nanos = __int128{value.number} * kNanosPerMilli + value.nanos;
    const __int128 units = nanos / node.unit_nanos;
    if (units != static_cast<int64_t>(units)) {
      return Fail(Errc::kMalformed, "the time is beyond the range of {}", ToString(type));
    }
    if (units * node.unit_nanos != nanos) fidelity_ = Fidelity::kRounded;
    out.AppendNumber(static_cast<int64_t>(units), node.width);
  }
  return {};
}

Status ArrowWriter::AppendList(size_t index, std::string_view bytes) {
  const auto append_all = [&](size_t child, ArrayReader elements) -> Status {
    for (size_t i = 0; i < elements.size(); ++i) TRY(Append(child, TRY(elements.Next())));
    return {};
  };
  const DataType& type = *layout_.nodes[index].type;
  if (type.kind == TypeKind::kArray) {
    TRY(append_all(index + 1, TRY(ArrayReader::Open(type.children[0].type, bytes))));
  } else {
    const MapReader map = TRY(MapReader::Open(type, bytes));
    columns_[index + 1].length += map.keys.size();
    TRY(append_all(index + 2, map.keys));
    TRY(append_all(layout_.nodes[index + 2].end, map.values));
  }
  columns_[index].PushOffset(columns_[index + 1].length);
  return {};
}

Status ArrowWriter::AppendStruct(size_t index, std::string_view bytes) {
  const std::vector<Field>& fields = layout_.nodes[index].type->children;
  std::vector<Value> values(fields.size());
  TRY(DecodeRow(nested_format_, fields, bytes, values));
  size_t child = index + 1;
  for (const Value& value : values) {
    TRY(Append(child, value));
    child = layout_.nodes[child].end;
  }
  return {};
}

void ArrowWriter::AddRange(const ArrowView& from, size_t begin, size_t end) {
  for (const size_t node : layout_.column_nodes) {
    if (!AppendMissing(from, node, end - begin)) AppendRange(from, node, begin, end);
  }
}

bool ArrowWriter::AppendMissing(const ArrowView& from, size_t index, size_t count) {
  if (index < from.nodes.size() && from.nodes[index].length > 0) return false;
  const size_t limit = std::exchange(null_bytes_left_, SIZE_MAX);
  for (size_t i = 0; i < count; ++i) std::ignore = AppendNull(index);
  null_bytes_left_ = limit;
  return true;
}

size_t ArrowWriter::bytes() const {
  size_t total = 0;
  for (const Column& column : columns_) total += column.offsets.size() + column.values.size();
  return total;
}

void ArrowWriter::AddRows(const ArrowView& from, std::span<const uint32_t> rows) {
  for (const size_t index : layout_.column_nodes) {
    if (AppendMissing(from, index, rows.size())) continue;
    const ArrowLayout::Node& node = layout_.nodes[index];
    const ArrowView::Node& data = from.nodes[index];
    Column& column = columns_[index];
    const auto copy_numbers = [&]<typename Number>(Number) {
      const char* values = data.values + data.skipped * sizeof(Number);
      char* out = column.values.Extend(rows.size() * sizeof(Number));
      for (const uint32_t row : rows) {
        column.Push(!data.IsNull(row));
        Store(std::exchange(out, out + sizeof(Number)),
              Load<Number>(values + row * sizeof(Number)));
      }
    };
    if (node.shape == Shape::kVariable) {
      for (const uint32_t row : rows) {
        column.Push(!data.IsNull(row));
        column.values.Append({data.values + data.Offset(row), data.values + data.Offset(row + 1)});
        column.PushOffset(column.values.size());
      }
    } else if (node.shape == Shape::kFixed && node.width == sizeof(int32_t)) {
      copy_numbers(int32_t{});
    } else if (node.shape == Shape::kFixed && node.width == sizeof(int64_t)) {
      copy_numbers(int64_t{});
    } else if (node.shape == Shape::kFixed && node.width == sizeof(__int128)) {
      copy_numbers(__int128{});
    } else {
      for (const uint32_t row : rows) AppendRange(from, index, row, row + 1);
    }
  }
}

void ArrowWriter::AppendRange(const ArrowView& from, size_t index, size_t begin, size_t end) {
  if (begin == end) return;
  const ArrowLayout::Node& node = layout_.nodes[index];
  const ArrowView::Node& data = from.nodes[index];
  Column& column = columns_[index];
  size_t position = column.length;
  if (data.validity || column.nulls > 0) {
    for (size_t row = begin; row < end; ++row) column.Push(!data.IsNull(row));
  } else {
    column.length += end - begin;
  }
  const auto append_offsets = [&](size_t held) {
    char* out = column.offsets.Extend((end - begin) * sizeof(uint32_t));
    const uint32_t shift = held - data.Offset(begin);
    for (size_t row = begin; row < end; ++row, out += sizeof(uint32_t)) {
      Store<uint32_t>(out, data.Offset(row + 1) + shift);
    }
  };
  switch (node.shape) {
    case Shape::kBits:
      for (size_t row = begin; row < end; ++row) {
        PushBit(column.values, position++, GetBit(data.values, data.skipped + row));
      }
      break;
    case Shape::kFixed:
      column.values.Append(
          {data.values + (data.skipped + begin) * node.width, (end - begin) * node.width});
      break;
    case Shape::kVariable:
      append_offsets(column.values.size());
      column.values.Append({data.values + data.Offset(begin), data.values + data.Offset(end)});
      break;
    case Shape::kList:
      append_offsets(columns_[index + 1].length);
      AppendRange(from, index + 1, data.Offset(begin), data.Offset(end));
      break;
    case Shape::kStruct:
      for (size_t child = index + 1; child < node.end; child = layout_.nodes[child].end) {
        AppendRange(from, child, begin, end);
      }
  }
}

ArrowView ArrowWriter::View() const {
  ArrowView view{&layout_};
  for (const Column& column : columns_) {
    view.nodes.push_back({column.length, 0, column.nulls > 0 ? column.validity.data() : nullptr,
                          column.offsets.data(), column.values.data()});
  }
  return view;
}

void ArrowWriter::Finish(const Compression& compression, std::string& out) const {
  ArrowMessage message;
  message.codec = compression.codec;
  message.rows = static_cast<int64_t>(columns_[0].length);
  std::string body;
  const auto add_buffer = [&](std::string_view plain) {
    const int64_t start = std::ssize(body);
    CompressBuffer(compression, plain, body);
    message.buffers.push_back({start, std::ssize(body) - start});
    body.resize(RoundUp(body.size(), ArrowMessage::kAlignment));
  };
  for (size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    const Shape shape = layout_.nodes[i].shape;
    message.nodes.push_back(
        {static_cast<int64_t>(column.length), static_cast<int64_t>(column.nulls)});
    add_buffer(column.validity.view());
    if (shape == Shape::kVariable || shape == Shape::kList) add_buffer(column.offsets.view());
    if (shape != Shape::kList && shape != Shape::kStruct) add_buffer(column.values.view());
  }
  message.body_size = std::ssize(body);
  message.Write(out);
  out.append(body);
}

}  // namespace freshet
