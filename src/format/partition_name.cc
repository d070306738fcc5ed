#include "format/partition_name.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/algorithm/hex.hpp>
#include <charconv>
#include <chrono>
#include <cmath>

namespace freshet {
namespace {

using enum TypeKind;
namespace chrono = std::chrono;

// As Java prints it: plain from 0.001 up to 10 million, and otherwise with an exponent.
std::string FloatText(auto number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Inf" : "-Inf";
  const double size = std::abs(number);
  const bool plain = size == 0 || (size >= 1e-3 && size < 1e7);
  std::array<char, 40> buffer{};
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(buffer.begin(), std::to_chars(buffer.begin(), buffer.end(), number, format).ptr);
  std::string exponent;
  if (const size_t e = text.find('e'); !plain) {
    exponent = fmt::format("E{}", std::stoi(text.substr(e + 1)));
    text.resize(e);
  }
  std::ranges::replace(text, '.', '_');
  return text + (text.contains('_') ? "" : "_0") + exponent;
}

std::string DateText(int64_t days) {
  const chrono::year_month_day date{chrono::sys_days(chrono::days(days))};
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

std::string SecondsText(int64_t millis) {
  return fmt::format("{:02}-{:02}-{:02}_", millis / 3'600'000, millis / 60'000 % 60,
                     millis / 1000 % 60);
}

std::string TimestampText(const Value& value) {
  const chrono::milliseconds time(value.number);
  const auto day = chrono::floor<chrono::duration<int64_t, chrono::days::period>>(time);
  const int64_t millis = (time - day).count();
  std::string fraction = fmt::format("{:03}{:06}", millis % 1000, value.nanos);
  fraction.resize(fraction.find_last_not_of('0') + 1);
  return DateText(day.count()) + "-" + SecondsText(millis) + fraction;
}

template <typename Number>
Number ReadNumber(std::string_view text) {
  Number number{};
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

// Takes the number at the front of `text`, and the separator behind it.
int TakeNumber(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_of("-_", 1));
  text.remove_prefix(std::min(digits.size() + 1, text.size()));
  return ReadNumber<int16_t>(digits);
}

int64_t TakeDays(std::string_view& text) {
  const chrono::year_month_day date{chrono::year(TakeNumber(text)), chrono::month(TakeNumber(text)),
                                    chrono::day(TakeNumber(text))};
  return date.ok() ? chrono::sys_days(date).time_since_epoch().count() : 0;
}

Value ReadTime(int64_t days, std::string_view text) {
  int64_t seconds = days * 24 + TakeNumber(text);
  for (int i = 0; i < 2; ++i) seconds = seconds * 60 + TakeNumber(text);
  const auto nanos = ReadNumber<uint32_t>(fmt::format("{:0<9.9}", text));
  return {.null = false,
          .nanos = static_cast<int32_t>(nanos % kNanosPerMilli),
          .number = seconds * 1000 + nanos / kNanosPerMilli};
}

// Gives some value for any text. The caller checks that it has that text.
Value ReadLoosely(const DataType& type, std::string_view text, std::string& space) {
  space = text;
  std::ranges::replace(space, '_', '.');
  switch (type.kind) {
    case kBoolean:
      return Value::Number(text == "true" ? 1 : 0);
    case kTinyInt:
      return Value::Number(ReadNumber<int8_t>(text));
    case kSmallInt:
      return Value::Number(ReadNumber<int16_t>(text));
    case kInt:
      return Value::Number(ReadNumber<int32_t>(text));
    case kBigInt:
      return Value::Number(ReadNumber<int64_t>(text));
    case kFloat:
      return Value::Number(std::bit_cast<int32_t>(ReadNumber<float>(space)));
    case kDouble:
      return Value::Number(std::bit_cast<int64_t>(ReadNumber<double>(space)));
    case kBinary:
    case kBytes:
      space.clear();
      for (size_t i = 0; i + 1 < text.size(); i += 2) {
        uint8_t byte = 0;
        std::from_chars(&text[i], &text[i + 1] + 1, byte, 16);
        space.push_back(static_cast<char>(byte));
      }
      return Value::Bytes(space);
    case kDate:
      return Value::Number(TakeDays(text));
    case kTime:
      return ReadTime(0, text);
    case kTimestamp:
    case kTimestampLtz: {
      const int64_t days = TakeDays(text);
      return ReadTime(days, text);
    }
    default:
      return Value::Bytes(text);
  }
}

}  // namespace

std::string PartitionText(const DataType& type, const Value& value) {
  switch (type.kind) {
    case kBoolean:
      return value.number != 0 ? "true" : "false";
    case kChar:
    case kString:
      return std::string(value.bytes);
    case kBinary:
    case kBytes:
      return boost::algorithm::hex_lower(std::string(value.bytes));
    case kFloat:
      return FloatText(std::bit_cast<float>(static_cast<int32_t>(value.number)));
    case kDouble:
      return FloatText(std::bit_cast<double>(value.number));
    case kDate:
      return DateText(value.number);
    case kTime:
      return fmt::format("{}{:03}", SecondsText(value.number), value.number % 1000);
    case kTimestamp:
    case kTimestampLtz:
      return TimestampText(value);
    default:
      return fmt::to_string(value.number);
  }
}

Result<Value> ParsePartitionText(const DataType& type, std::string_view text, std::string& space) {
  const Value value = ReadLoosely(type, text, space);
  if (PartitionText(type, value) == text) return value;
  return Fail(Errc::kInvalidPartition, "the partition value '{}' is not how a {} is written", text,
              ToString(type));
}

}  // namespace freshet
