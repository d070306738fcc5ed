#include "cdc/type_fit.h"

#include "sql/text/text_values.h"
#include "sql/text/value_texts.h"

namespace freshet::cdc {
namespace {

using enum TypeKind;

constexpr int32_t kMaxDigits = 38;

bool IsExact(const DataType& type) { return IsInteger(type) || type.kind == kDecimal; }

int32_t WholeDigits(const DataType& type) {
  return IsInteger(type) ? std::array{0, 3, 5, 10, 19}[std::to_underlying(type.kind)]
                         : type.precision - type.scale;
}

// Whether the values of `from` are those of `to` as they are.
bool IsPartOf(const DataType& from, const DataType& to) {
  if (IsInteger(to)) return from.kind <= to.kind;
  if (to.kind == kString) return from.kind == kChar;
  if (to.kind == kBytes) return from.kind == kBinary;
  if (from.kind != to.kind) return false;
  if (to.kind == kChar) return from.length <= to.length;
  return (to.kind == kTime || IsTimestamp(to)) && from.precision <= to.precision &&
         to.precision <= 6;
}

}  // namespace

bool SameType(const DataType& a, const DataType& b) {
  return std::tie(a.kind, a.length, a.precision, a.scale) ==
             std::tie(b.kind, b.length, b.precision, b.scale) &&
         std::ranges::equal(a.children, b.children, SameType, &Field::type, &Field::type);
}

bool Fits(const DataType& from, const DataType& to) {
  if (SameType(from, to) || IsPartOf(from, to) || to.kind == kString) return true;
  if (to.kind == kDouble) return from.kind <= kInt || from.kind == kFloat;
  return to.kind == kDecimal && IsExact(from) && from.scale <= to.scale &&
         WholeDigits(from) <= WholeDigits(to);
}

DataType Wider(const DataType& a, const DataType& b) {
  if (Fits(b, a)) return a;
  if (Fits(a, b)) return b;
  if ((a.kind == kBinary || a.kind == kBytes) && (b.kind == kBinary || b.kind == kBytes))
    return {kBytes};
  if (!IsExact(a) || !IsExact(b)) return {kString};
  const int32_t scale = std::max(a.scale, b.scale);
  return NumberType(std::max(WholeDigits(a), WholeDigits(b)) + scale, scale, "");
}

Result<Value> Convert(const DataType& from, const DataType& to, const Value& value, Arena& arena) {
  if (value.null || IsPartOf(from, to)) return value;
  std::string text;
  if (from.nested()) {
    TRY(AppendJson(from, value, {}, text));
  } else {
    AppendText(from.kind == kBoolean && to.kind != kString ? DataType{kInt} : from, value, {},
               text);
  }
  std::string space;
  return arena.Keep(TRY(ConvertText(to, text, {.decimal_separator = '.'}, space)));
}

DataType NumberType(int32_t precision, int32_t scale, std::string_view mode) {
  if (mode == "double") return {kDouble};
  if (mode == "string" || precision < 1 || precision > kMaxDigits || scale < 0 || scale > precision)
    return {kString};
  return {.kind = kDecimal, .precision = precision, .scale = scale};
}

}  // namespace freshet::cdc
