#include "format/arrow_layout.h"

#include <array>

#include "format/value.h"

namespace freshet {
namespace {

using Shape = ArrowLayout::Shape;

Shape ShapeOf(const DataType& type) {
  using enum TypeKind;
  switch (type.kind) {
    case kBoolean:
      return Shape::kBits;
    case kChar:
    case kString:
    case kBytes:
      return Shape::kVariable;
    case kArray:
    case kMap:
      return Shape::kList;
    case kRow:
      return Shape::kStruct;
    default:
      return Shape::kFixed;
  }
}

size_t WidthOf(const DataType& type) {
  if (type.kind == TypeKind::kBinary) return type.length;
  if (type.kind == TypeKind::kDecimal) return 16;
  if (type.kind == TypeKind::kTime && type.precision > 3) return 8;
  return NumberWidth(type);
}

int64_t UnitOf(const DataType& type) {
  if (type.kind != TypeKind::kTime && !IsTimestamp(type)) return 0;
  constexpr std::array<int64_t, 4> kUnits = {1'000'000'000, 1'000'000, 1'000, 1};
  return kUnits[(type.precision + 2) / 3];
}

ArrowLayout::Coding CodingOf(const DataType& type, bool plain_number) {
  using enum ArrowLayout::Coding;
  if (type.kind == TypeKind::kFloat) return kFloat;
  if (type.kind == TypeKind::kDouble) return kDouble;
  if (type.kind == TypeKind::kString || type.kind == TypeKind::kChar) return kText;
  if (type.kind == TypeKind::kDecimal && !IsWideDecimal(type)) return kNarrowDecimal;
  if (IsTimestamp(type) && UnitOf(type) == kNanosPerMicro) return kMicros;
  if (!plain_number || NumberWidth(type) < sizeof(int32_t)) return kOther;
  return NumberWidth(type) == sizeof(int32_t) ? kInt : kLong;
}

size_t BufferCount(Shape shape) {
  if (shape == Shape::kStruct) return 1;
  return shape == Shape::kVariable ? 3 : 2;
}

}  // namespace

ArrowLayout::ArrowLayout(std::span<const Field> fields) : columns(fields) {
  for (const Field& column : columns) {
    column_nodes.push_back(nodes.size());
    Add(column.type, ShapeOf(column.type));
  }
}

void ArrowLayout::Add(const DataType& type, Shape shape) {
  const size_t index = nodes.size();
  const int64_t unit = UnitOf(type);
  const bool plain_number = shape == Shape::kFixed && WidthOf(type) == NumberWidth(type) &&
                            (unit == 0 || unit == kNanosPerMilli);
  nodes.push_back({&type, shape, WidthOf(type), unit, buffer_count, 0, plain_number,
                   CodingOf(type, plain_number)});
  buffer_count += BufferCount(shape);
  if (type.kind == TypeKind::kMap && shape == Shape::kList) {
    Add(type, Shape::kStruct);
  } else {
    for (const Field& child : type.children) Add(child.type, ShapeOf(child.type));
  }
  nodes[index].end = nodes.size();
}

}  // namespace freshet
