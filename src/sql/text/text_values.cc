#include "sql/text/text_values.h"

#include <bit>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <charconv>
#include <ranges>

#include "format/decimal.h"
#include "sql/text/csv_texts.h"

namespace freshet {
namespace {

using enum TypeKind;

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

std::unexpected<Error> NotOfType(const DataType& type, std::string_view text,
                                 std::string_view why = "is not a valid") {
  DataType plain = type;
  plain.nullable = true;
  return Fail(Errc::kMalformed, "{:?} {} {}", FirstCharacters(text, 80), why, ToString(plain));
}

template <typename Number>
bool ReadAll(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

// Whether `whole` is digits in threes, such as "12,345,678".
bool IsGrouped(std::string_view whole, char mark) {
  if (whole.starts_with('-')) whole.remove_prefix(1);
  for (size_t i = 0; i < whole.size(); ++i) {
    if (((whole.size() - i) % 4 == 0) != (whole[i] == mark)) return false;
  }
  return whole.size() % 4 != 0 && !whole.starts_with('0');
}

// With a point for the decimal separator, and no marks between thousands.
Result<std::string> PlainNumber(std::string_view text, char separator) {
  std::string number(text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text);
  boost::replace_first(number, "\u2212", "-");
  for (const std::string_view blank :
       {kNoBreakSpace, std::string_view("\u202F"), std::string_view("\u2019")})
    boost::replace_all(number, blank, " ");
  const size_t point = std::min(number.find(separator == ',' ? ',' : '.'), number.size());
  std::string whole = number.substr(0, point);
  const size_t first_mark = whole.find_first_of(".,' ");
  if (first_mark != std::string::npos) {
    const char mark = whole[first_mark];
    const bool lone_comma = mark == ',' && separator == 0 && point == number.size() &&
                            std::ranges::count(whole, ',') == 1;
    if (!lone_comma && IsGrouped(whole, mark)) std::erase(whole, mark);
  }
  if (point < number.size()) whole += '.' + number.substr(point + 1);
  if (separator == 0 && whole.contains(',') &&
      whole.find_first_not_of("0123456789.,- ") == std::string::npos) {
    return Fail(
        Errc::kMalformed,
        "in {:.80?} the comma may mark decimals or thousands; give decimal_separator as , or .",
        text);
  }
  if (separator == ',' && number.contains('.') &&
      std::ranges::count(whole, '.') > (point < number.size() ? 1 : 0))
    return Fail(Errc::kMalformed, "{:.80?} has a point, but the decimal separator is a comma",
                text);
  return whole;
}

// Most decimals are a few digits with no more than the scale's after a point.
bool ReadShortDecimal(const DataType& type, std::string_view text, int64_t& unscaled) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  const size_t point = text.find('.');
  const size_t decimals = point == std::string_view::npos ? 0 : text.size() - point - 1;
  if (text.empty() || point == 0 || std::cmp_greater(decimals, type.scale) ||
      text.size() + type.scale - decimals > 18)
    return false;
  unscaled = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == point) continue;
    if (text[i] < '0' || text[i] > '9') return false;
    unscaled = unscaled * 10 + (text[i] - '0');
  }
  unscaled *= static_cast<int64_t>(PowerOfTen(static_cast<int32_t>(type.scale - decimals))) *
              (negative ? -1 : 1);
  return FitsPrecision(type, unscaled);
}

[[gnu::always_inline]] inline std::optional<Value> ReadPlainNumber(const DataType& type,
                                                                   std::string_view text,
                                                                   std::string& space) {
  int64_t number = 0;
  if (type.kind == kDecimal)
    return ReadShortDecimal(type, text, number) ? std::optional(DecimalValue(type, number, space))
                                                : std::nullopt;
  if (float single = 0; type.kind == kFloat)
    return ReadAll(text, single) ? std::optional(Value::Number(std::bit_cast<int32_t>(single)))
                                 : std::nullopt;
  if (double wide = 0; type.kind == kDouble)
    return ReadAll(text, wide) ? std::optional(Value::Number(std::bit_cast<int64_t>(wide)))
                               : std::nullopt;
  const size_t spare = 64 - 8 * NumberWidth(type);
  return ReadAll(text, number) && (number << spare) >> spare == number
             ? std::optional(Value::Number(number))
             : std::nullopt;
}

Result<Value> ConvertNumber(const DataType& type, std::string_view text, char separator,
                            std::string& space) {
  std::string plain = TRY(PlainNumber(text, separator));
  if (type.kind == kDecimal) return DecimalValue(type, TRY(ParseDecimal(type, plain)), space);
  if (const auto value = ReadPlainNumber(type, plain, space)) return *value;
  // Spreadsheets write whole numbers as "12.0" too.
  if (const size_t point = plain.find('.');
      point != std::string::npos && plain.find_first_not_of('0', point + 1) == std::string::npos) {
    plain.resize(point);
    if (const auto value = ReadPlainNumber(type, plain, space)) return *value;
  }
  double any = 0;
  const bool number = std::from_chars(plain.data(), plain.data() + plain.size(), any).ptr ==
                          plain.data() + plain.size() &&
                      !plain.empty();
  return number ? NotOfType(type, text, "does not fit") : NotOfType(type, text);
}

Result<Value> ConvertBoolean(const DataType& type, std::string_view text) {
  static constexpr std::array<std::string_view, 10> kWords{"false", "true", "0",   "1", "f",
                                                           "t",     "no",   "yes", "n", "y"};
  for (const auto& [i, word] : std::views::enumerate(kWords)) {
    if (std::ranges::equal(text, word,
                           [](char a, char b) { return a == b || (a >= 'A' && (a | 0x20) == b); }))
      return Value::Number(i % 2);
  }
  return NotOfType(type, text);
}

// A result spells these bytes as they are, and all others as escapes.
bool IsPlainByte(uint8_t byte) {
  return byte >= ' ' && byte <= '~' && byte != '\\' && byte != '\'' && byte != '"';
}

// Text that no result would have stands for its own bytes.
std::string_view UnescapeBytes(std::string_view text, std::string& space) {
  if (IsPostgresBytes(text)) return text;
  space.clear();
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    const std::string_view escape = text.substr(i, 4);
    const bool escaped =
        escape.size() == 4 && escape.starts_with("\\x") &&
        std::from_chars(escape.begin() + 2, escape.end(), byte, 16).ptr == escape.end();
    // A result escapes its second byte too where it would otherwise look like PostgreSQL's.
    if (escaped == IsPlainByte(byte) && (!escaped || i != 4)) return text;
    space += static_cast<char>(byte);
    if (escaped) i += 3;
  }
  return space;
}

}  // namespace

Result<Value> ConvertText(const DataType& type, std::string_view text, const TextRules& rules,
                          std::string& space) {
  if (rules.escaped_bytes && (type.kind == kBytes || type.kind == kBinary))
    text = UnescapeBytes(text, space);
  if (type.kind == kString || type.kind == kBytes) return Value::Bytes(text);
  if (type.kind == kChar || type.kind == kBinary) {
    const bool fits = type.kind == kChar ? FirstCharacters(text, type.length).size() == text.size()
                                         : std::cmp_less_equal(text.size(), type.length);
    return fits ? Result<Value>(Value::Bytes(text)) : NotOfType(type, text, "is too long for");
  }
  const bool numeric = IsNumber(type);
  if (numeric && (rules.decimal_separator != ',' || !text.contains('.'))) {
    if (const auto value = ReadPlainNumber(type, text, space)) return *value;
  }
  text = TrimBlanks(text);
  if (text.empty() || (text.size() == 4 && (text[0] | 0x20) == 'n' && boost::iequals(text, "null")))
    return Value();
  if (numeric) return ConvertNumber(type, text, rules.decimal_separator, space);
  if (type.kind == kBoolean) return ConvertBoolean(type, text);
  return type.nested() ? ConvertJson(type, text, rules, space) : ConvertTime(type, text, rules);
}

std::string_view TrimBlanks(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && (blank(text.front()) || text.starts_with(kNoBreakSpace)))
    text.remove_prefix(blank(text.front()) ? 1 : 2);
  while (!text.empty() && (blank(text.back()) || text.ends_with(kNoBreakSpace)))
    text.remove_suffix(blank(text.back()) ? 1 : 2);
  return text;
}

std::string_view FirstCharacters(std::string_view text, size_t count) {
  for (size_t i = 0; text.size() > count && i < text.size(); ++i) {
    if ((text[i] & 0xC0) != 0x80 && count-- == 0) return text.substr(0, i);
  }
  return text;
}

std::string LooseName(std::string_view name) {
  std::string loose;
  for (const char c : boost::replace_all_copy(std::string(TrimBlanks(name)), kNoBreakSpace, " ")) {
    const bool letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
    if (letter || (c >= '0' && c <= '9') || (c & 0x80) != 0) {
      loose += letter ? static_cast<char>(c | 0x20) : c;
    } else if (!loose.ends_with('_')) {
      loose += '_';
    }
  }
  return loose;
}

}  // namespace freshet
