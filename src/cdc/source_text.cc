#include "cdc/source_text.h"

#include <charconv>

#include "sql/text/text_values.h"

namespace freshet::cdc {
namespace {

using enum TypeKind;

constexpr int64_t kMicrosPerDay = 86'400'000'000;

// Takes the digits at the front, and the character behind them.
int TakeNumber(std::string_view& text) {
  int number = -1;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  text = {std::min(end + 1, text.end()), text.end()};
  return number;
}

// None unless it is a time of day. 24:00 counts as the last instant before it.
std::optional<int64_t> MicrosOfDay(std::string_view text) {
  if (text.size() < 8 || text[2] != ':' || text[0] == '-') return std::nullopt;
  const auto two = [&](size_t i) { return (text[i] - '0') * 10 + (text[i + 1] - '0'); };
  int64_t micros = ((two(0) * 60L + two(3)) * 60 + two(6)) * 1'000'000;
  int64_t unit = 100'000;
  for (size_t i = 9; i < text.size() && text[8] == '.' && text[i] >= '0'; ++i, unit /= 10) {
    if (text[i] <= '9') micros += (text[i] - '0') * unit;
  }
  if (micros > kMicrosPerDay) return std::nullopt;
  return std::min(micros, kMicrosPerDay - 1);
}

std::optional<Value> ReadMoment(const DataType& type, std::string_view text) {
  if (type.kind == kTime)
    return MicrosOfDay(text).transform([](int64_t micros) { return Value::Number(micros / 1000); });
  if (text.ends_with("infinity"))
    return ReadMoment(type, text[0] == '-' ? "0001-01-01 00:00:00" : "9999-12-31 23:59:59.999999");
  const bool before_christ = text.ends_with(" BC");
  const int year = TakeNumber(text);
  const int month = TakeNumber(text);
  const std::optional<int64_t> days =
      DaysOf(before_christ ? 1 - year : year, month, TakeNumber(text));
  if (!days) return std::nullopt;
  if (type.kind == kDate) return Value::Number(*days);
  return MicrosOfDay(text).transform(
      [&](int64_t micros) { return MicrosValue(type, *days * kMicrosPerDay + micros); });
}

}  // namespace

std::optional<int64_t> DaysOf(int year, unsigned month, unsigned day) {
  // The calendar repeats every 400 years, and the library's ends at the year 32767.
  constexpr int64_t kCycleDays = 146'097;
  const std::chrono::year_month_day date{std::chrono::year(year % 400), std::chrono::month(month),
                                         std::chrono::day(day)};
  if (!date.ok() || month > 12 || day > 31 || year > 99'999) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count() + year / 400 * kCycleDays;
}

Value MicrosValue(const DataType& type, int64_t micros) {
  const int64_t rest = (micros % 1000 + 1000) % 1000;
  return {.null = false,
          .nanos = HasNanos(type) ? static_cast<int32_t>(rest * 1000) : 0,
          .number = (micros - rest) / 1000};
}

std::unexpected<Error> DoesNotFit(const DataType& type, std::string_view text) {
  return Fail(Errc::kMalformed, "{:?} is no {}", FirstCharacters(text, 60), ToString(type));
}

Result<Value> ReadText(const DataType& type, std::string_view text, Arena& arena) {
  if (type.kind == kString || type.kind == kChar) return Value::Bytes(text);
  if (type.kind >= kDate) {
    if (const std::optional<Value> value = ReadMoment(type, text)) return *value;
    return DoesNotFit(type, text);
  }
  if (int64_t number = 0;
      IsInteger(type) && std::from_chars(text.begin(), text.end(), number).ptr == text.end())
    return Value::Number(number);
  static const TextRules kRules{.decimal_separator = '.'};
  std::string space;
  const Result<Value> value = ConvertText(type, text, kRules, space);
  if (!value) return DoesNotFit(type, text);
  return arena.Keep(*value);
}

}  // namespace freshet::cdc
