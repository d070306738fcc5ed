#include "wire/filter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

namespace freshet {
namespace {

using enum TypeKind;

// In the order of Fluss's numbers for the types of literals.
constexpr std::array kLiteralKinds = {
    kBoolean, kTinyInt, kSmallInt, kInt,  kBigInt,    kFloat,        kDouble, kChar,
    kString,  kDecimal, kDate,     kTime, kTimestamp, kTimestampLtz, kBinary, kBytes};

std::optional<Value> If(bool present, Value value) {
  return present ? std::optional(value) : std::nullopt;
}

std::optional<Value> ReadLiteral(const pb::Literal& literal, const DataType& type) {
  if (literal.is_null()) return Value{};
  const auto kind = static_cast<size_t>(literal.type());
  if (kind >= kLiteralKinds.size() || kLiteralKinds[kind] != type.kind) return std::nullopt;
  switch (type.kind) {
    case kBoolean:
      return If(literal.has_boolean_value(), Value::Number(literal.boolean_value() ? 1 : 0));
    case kBigInt:
    case kDate:
      return If(literal.has_bigint_value(), Value::Number(literal.bigint_value()));
    case kFloat:
      return If(literal.has_float_value(),
                Value::Number(std::bit_cast<int32_t>(literal.float_value())));
    case kDouble:
      return If(literal.has_double_value(),
                Value::Number(std::bit_cast<int64_t>(literal.double_value())));
    case kChar:
    case kString:
      return If(literal.has_string_value(), Value::Bytes(literal.string_value()));
    case kBinary:
    case kBytes:
      return If(literal.has_binary_value(), Value::Bytes(literal.binary_value()));
    case kDecimal:
      if (!IsWideDecimal(type)) {
        return If(literal.has_decimal_value(), Value::Number(literal.decimal_value()));
      }
      return If(!literal.decimal_bytes().empty() && literal.decimal_bytes().size() <= 16,
                Value::Bytes(literal.decimal_bytes()));
    case kTimestamp:
    case kTimestampLtz:
      return If(literal.has_timestamp_millis(), {.null = false,
                                                 .nanos = literal.timestamp_nanos(),
                                                 .number = literal.timestamp_millis()});
    default:
      return If(literal.has_int_value(), Value::Number(literal.int_value()));
  }
}

Predicate ReadLeaf(const pb::Predicate::Leaf& leaf, std::span<const Field> columns) {
  const auto column = std::ranges::find(columns, leaf.field_id(), &Field::id);
  if (column == columns.end() || leaf.function() < 0 ||
      leaf.function() >= static_cast<int32_t>(Predicate::Function::kAnd)) {
    return {};
  }
  Predicate predicate{.function = static_cast<Predicate::Function>(leaf.function()),
                      .column = static_cast<size_t>(column - columns.begin())};
  for (const pb::Literal& literal : leaf.literals()) {
    const std::optional<Value> value = ReadLiteral(literal, column->type);
    if (!value) return {};
    predicate.literals.push_back(*value);
  }
  return predicate;
}

}  // namespace

Predicate ReadFilter(const pb::Predicate& filter, std::span<const Field> columns) {
  if (filter.type() == 0 && filter.has_leaf()) return ReadLeaf(filter.leaf(), columns);
  const pb::Predicate::Compound& compound = filter.compound();
  Predicate predicate;
  if (filter.type() != 1 || compound.children().empty()) return predicate;
  if (compound.function() == 1) {
    predicate.function = Predicate::Function::kOr;
  } else if (compound.function() != 0) {
    return predicate;
  }
  for (const pb::Predicate& child : compound.children()) {
    predicate.children.push_back(ReadFilter(child, columns));
  }
  return predicate;
}

}  // namespace freshet
