#include "format/arrow_view.h"

#include "format/row.h"
#include "format/slots.h"

namespace freshet {
namespace {

using Shape = ArrowLayout::Shape;

Value ReadFixed(const ArrowLayout::Node& node, std::string_view bytes, std::string& space) {
  const DataType& type = *node.type;
  if (type.kind == TypeKind::kBinary) return Value::Bytes(bytes);
  if (IsWideDecimal(type)) {
    space = WideDecimalBytes(Load<__int128>(bytes.begin()));
    return Value::Bytes(space);
  }
  const int64_t number = LoadNumber(bytes.substr(0, sizeof(int64_t)));
  if (node.unit_nanos == 0 || node.unit_nanos == kNanosPerMilli) return Value::Number(number);
  const __int128 nanos = __int128{number} * node.unit_nanos;
  const auto within =
      static_cast<int32_t>((nanos % kNanosPerMilli + kNanosPerMilli) % kNanosPerMilli);
  return {.null = false,
          .nanos = within,
          .number = static_cast<int64_t>((nanos - within) / kNanosPerMilli)};
}

void ReadFields(const ArrowView& view, std::span<const Field> fields, size_t node, size_t row,
                RowFormat format, std::string& out) {
  std::vector<Value> values(fields.size());
  std::vector<std::string> spaces(fields.size());
  for (size_t i = 0; i < fields.size(); ++i, node = view.layout->nodes[node].end) {
    values[i] = view.Read(node, row, format, spaces[i]);
  }
  EncodeRow(format, fields, values, out);
}

std::string ReadArray(const ArrowView& view, size_t node, size_t begin, size_t end,
                      RowFormat format) {
  ArrayWriter array(*view.layout->nodes[node].type, end - begin);
  std::string space;
  for (size_t row = begin; row < end; ++row) array.Add(view.Read(node, row, format, space));
  return std::move(array).Finish();
}

// Of the nodes from `index` up to `stop`, which are siblings.
size_t SizeOf(const ArrowView& view, size_t index, size_t stop, size_t begin, size_t end) {
  size_t size = 0;
  for (; begin < end && index < stop; index = view.layout->nodes[index].end) {
    const ArrowLayout::Node& node = view.layout->nodes[index];
    const ArrowView::Node& data = view.nodes[index];
    size += (end - begin) * (node.width == 0 ? sizeof(uint32_t) : node.width);
    if (data.length == 0) continue;
    if (node.shape == Shape::kVariable) {
      size += data.Offset(end) - data.Offset(begin);
    } else if (node.shape == Shape::kList) {
      size += SizeOf(view, index + 1, node.end, data.Offset(begin), data.Offset(end));
    } else {
      size += SizeOf(view, index + 1, node.end, begin, end);
    }
  }
  return size;
}

}  // namespace

Value ArrowView::Read(size_t node, size_t row, RowFormat format, std::string& space) const {
  const ArrowLayout::Node& shape = layout->nodes[node];
  const Node& data = nodes[node];
  if (data.IsNull(row)) return {};
  switch (shape.shape) {
    case Shape::kBits:
      return Value::Number(GetBit(data.values, data.skipped + row) ? 1 : 0);
    case Shape::kFixed:
      return ReadFixed(shape, {data.values + (data.skipped + row) * shape.width, shape.width},
                       space);
    case Shape::kVariable:
      return Value::Bytes({data.values + data.Offset(row), data.values + data.Offset(row + 1)});
    case Shape::kList: {
      const auto array = [&](size_t child) {
        return ReadArray(*this, child, data.Offset(row), data.Offset(row + 1), format);
      };
      space = shape.type->kind == TypeKind::kArray
                  ? array(node + 1)
                  : EncodeMap(array(node + 2), array(layout->nodes[node + 2].end));
      break;
    }
    case Shape::kStruct:
      space.clear();
      ReadFields(*this, shape.type->children, node + 1, row, format, space);
  }
  return Value::Bytes(space);
}

void ArrowView::ReadRow(size_t row, RowFormat format, std::string& out) const {
  ReadFields(*this, layout->columns, 0, row, format, out);
}

size_t ArrowView::Size(size_t begin, size_t end) const {
  return SizeOf(*this, 0, nodes.size(), begin, end);
}

}  // namespace freshet
