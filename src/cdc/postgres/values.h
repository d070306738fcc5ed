#pragma once

#include "cdc/source.h"

// PostgreSQL's types, and their values from its text.
namespace freshet::cdc::postgres {

// `name` is that of a type in pg_catalog, or else empty.
DataType TypeOf(std::string_view name, int32_t modifier, const Options& source);

// The value borrows from `text` or the arena.
Result<Value> ReadValue(const DataType& type, const Native& native, std::string_view text,
                        Arena& arena);
// The same for one of a row's values, which may be excused. The text is in the receiver's arena.
inline Status ReadColumn(const ShapePtr& shape, size_t column, std::string_view text,
                         Receiver& receiver, Value& value) {
  const Result<Value> read =
      ReadValue(shape->columns[column].type, shape->natives[column], text, receiver.arena());
  if (!read) return receiver.Excuse(shape, column, read.error());
  value = *read;
  return {};
}
// Whether LiteralOf() can give back that column's values.
inline bool HasLiterals(const Shape& shape, size_t column) {
  using enum TypeKind;
  return shape.natives[column].type.empty() &&
         !std::ranges::contains(std::array{kBinary, kArray}, shape.columns[column].type.kind);
}
// A literal that PostgreSQL reads as this value of a key.
std::string LiteralOf(const DataType& type, const Value& value);

}  // namespace freshet::cdc::postgres
