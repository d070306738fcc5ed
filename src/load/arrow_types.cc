#include "load/arrow_types.h"

#include <bit>
#include <ranges>

#include "sql/text/text_values.h"

namespace freshet {
namespace {

using arrow::Type;
using enum TypeKind;

bool IsZoned(const arrow::DataType& type) {
  const auto* time = dynamic_cast<const arrow::TimestampType*>(&type);
  return time != nullptr && !time->timezone().empty();
}

// Arrow matches the fields of structs by their exact names, and makes the others null.
bool CastsFieldsFaithfully(const arrow::StructType& from, const arrow::DataType& to, bool in_utc) {
  bool any = false;
  for (const auto& field : to.fields()) {
    const auto same = from.GetFieldByName(field->name());
    const auto alike = [&](const auto& other) {
      return LooseName(other->name()) == LooseName(field->name());
    };
    if (same ? !CastsFaithfully(*same->type(), *field->type(), in_utc)
             : std::ranges::any_of(from.fields(), alike))
      return false;
    any = any || same;
  }
  return any;
}

}  // namespace

const arrow::DataType& Plain(const arrow::DataType& type) {
  const auto* dictionary = dynamic_cast<const arrow::DictionaryType*>(&type);
  return *(dictionary ? dictionary->value_type().get() : &type);
}

DataType NearestType(const arrow::DataType& given, int depth) {
  const arrow::DataType& type = Plain(given);
  const Type::type id = type.id();
  if (id == Type::NA) return {kChar};
  if (id == Type::BOOL) return {kBoolean};
  if (id == Type::UINT64) return {.kind = kDecimal, .precision = 20};
  if (arrow::is_integer(id))
    return {static_cast<TypeKind>(std::bit_width<uint32_t>(type.byte_width()) +
                                  (arrow::is_unsigned_integer(id) ? 1 : 0))};
  if (arrow::is_floating(id)) return {id == Type::DOUBLE ? kDouble : kFloat};
  if (const auto* decimal = dynamic_cast<const arrow::DecimalType*>(&type);
      decimal && decimal->precision() <= 38 && decimal->scale() >= 0 &&
      decimal->scale() <= decimal->precision())
    return {.kind = kDecimal, .precision = decimal->precision(), .scale = decimal->scale()};
  if (arrow::is_date(id)) return {kDate};
  if (arrow::is_time(id)) return {.kind = kTime, .precision = 3};
  if (const auto* time = dynamic_cast<const arrow::TimestampType*>(&type))
    return {.kind = time->timezone().empty() ? kTimestamp : kTimestampLtz,
            .precision = 3 * time->unit()};
  if (arrow::is_binary(id) || id == Type::BINARY_VIEW || id == Type::FIXED_SIZE_BINARY)
    return {kBytes};
  if (depth > 32 || (id != Type::STRUCT && !arrow::is_list_like(id))) return {kString};
  DataType nested{id == Type::STRUCT ? kRow : kArray};
  if (id == Type::MAP) nested.kind = kMap;
  for (const auto& field : id == Type::MAP ? type.field(0)->type()->fields() : type.fields())
    nested.children.push_back(
        {id == Type::STRUCT ? field->name() : "", NearestType(*field->type(), depth + 1)});
  if (id == Type::MAP) nested.children[0].type.nullable = false;
  return nested;
}

std::vector<Field> NearestFields(const arrow::Schema& schema) {
  return {std::from_range, schema.fields() | std::views::transform([](const auto& field) {
                             return Field{field->name(), NearestType(*field->type())};
                           })};
}

bool CastsFaithfully(const arrow::DataType& given, const arrow::DataType& to, bool in_utc) {
  const arrow::DataType& from = Plain(given);
  const auto both = [&](auto is) { return is(from.id()) && is(to.id()); };
  if (from.Equals(to) || from.id() == Type::NA) return true;
  if (both([](Type::type id) { return id == Type::STRUCT; }))
    return CastsFieldsFaithfully(static_cast<const arrow::StructType&>(from), to, in_utc);
  if (both([](Type::type id) { return id == Type::MAP; }))
    return std::ranges::all_of(std::array{0, 1}, [&](int i) {
      return CastsFaithfully(*from.field(0)->type()->field(i)->type(),
                             *to.field(0)->type()->field(i)->type(), in_utc);
    });
  if (both([](Type::type id) { return arrow::is_list_like(id); }))
    return CastsFaithfully(*from.field(0)->type(), *to.field(0)->type(), in_utc);
  if (both([](Type::type id) { return arrow::is_date(id) || id == Type::TIMESTAMP; }))
    return in_utc || IsZoned(from) == IsZoned(to);
  const auto of_bytes = [](Type::type id) {
    return arrow::is_base_binary_like(id) || arrow::is_binary_view_like(id) ||
           id == Type::FIXED_SIZE_BINARY;
  };
  return both(of_bytes) ||
         (to.id() == Type::DOUBLE && (from.id() == Type::FLOAT || arrow::is_integer(from.id()))) ||
         both([](Type::type id) { return arrow::is_integer(id); }) ||
         both([](Type::type id) { return arrow::is_decimal(id); }) ||
         both([](Type::type id) { return arrow::is_time(id); });
}

bool HasTimesBefore1970(const arrow::ArrayData& data) {
  if (data.dictionary) return HasTimesBefore1970(*data.dictionary);
  if (data.type->id() == Type::TIMESTAMP)
    return std::ranges::any_of(std::span(data.GetValues<int64_t>(1), data.length),
                               [](int64_t count) { return count < 0; });
  return std::ranges::any_of(data.child_data,
                             [](const auto& child) { return HasTimesBefore1970(*child); });
}

}  // namespace freshet
