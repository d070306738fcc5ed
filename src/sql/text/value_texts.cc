#include "sql/text/value_texts.h"

#include <arrow/util/base64.h>
#include <fmt/compile.h>

#include <bit>
#include <cmath>

#include "format/decimal.h"
#include "format/row.h"
#include "format/slots.h"
#include "sql/json_text.h"

namespace freshet {
namespace {

using enum TypeKind;

constexpr int64_t kMillisPerDay = 86'400'000;

void AppendDate(int64_t days, std::string& out) {
  // The calendar repeats every 400 years, and the library's ends at the year 32767.
  constexpr int64_t kCycleDays = 146'097;
  const std::chrono::year_month_day date{
      std::chrono::sys_days(std::chrono::days(days % kCycleDays))};
  fmt::format_to(std::back_inserter(out), FMT_COMPILE("{:04}-{:02}-{:02}"),
                 int{date.year()} + days / kCycleDays * 400, unsigned{date.month()},
                 unsigned{date.day()});
}

void AppendTime(int64_t millis, int32_t nanos, std::string& out) {
  fmt::format_to(std::back_inserter(out), FMT_COMPILE("{:02}:{:02}:{:02}.{:03}{:06}"),
                 millis / 3'600'000, millis / 60'000 % 60, millis / 1000 % 60, millis % 1000,
                 nanos);
  out.resize(out.find_last_not_of('0') + 1);
  if (out.back() == '.') out.pop_back();
}

void AppendFloating(auto number, std::string& out) {
  if (std::isnan(number)) {
    out += "NaN";
  } else if (std::isinf(number)) {
    out += number < 0 ? "-Infinity" : "Infinity";
  } else {
    const size_t start = out.size();
    fmt::format_to(std::back_inserter(out), FMT_COMPILE("{}"), number);
    if (out.find_first_of(".e", start) == std::string::npos) out += ".0";
  }
}

Status AppendJsonList(const DataType& type, std::string_view bytes, const TextStyle& style,
                      std::string& out) {
  const DataType& element = type.children.back().type;
  std::optional<MapReader> map;
  if (type.kind == kMap) map = TRY(MapReader::Open(type, bytes));
  ArrayReader values = map ? map->values : TRY(ArrayReader::Open(element, bytes));
  out += map ? '{' : '[';
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) out += ',';
    if (map) {
      std::string key;
      TRY(AppendJson(type.children[0].type, TRY(map->keys.Next()), style, key));
      if (key.starts_with('"')) {
        out += key;
      } else {
        AppendJsonString(key, out);
      }
      out += ':';
    }
    TRY(AppendJson(element, TRY(values.Next()), style, out));
  }
  out += map ? '}' : ']';
  return {};
}

}  // namespace

void AppendText(const DataType& type, const Value& value, const TextStyle& style,
                std::string& out) {
  switch (type.kind) {
    case kBoolean:
      out += value.number != 0 ? "true" : "false";
      break;
    case kFloat:
      AppendFloating(std::bit_cast<float>(static_cast<int32_t>(value.number)), out);
      break;
    case kDouble:
      AppendFloating(std::bit_cast<double>(value.number), out);
      break;
    case kChar:
    case kString:
      out += value.bytes;
      break;
    case kBinary:
    case kBytes:
      out += arrow::util::base64_encode(value.bytes);
      break;
    case kDecimal:
      out += FormatDecimal(Unscaled(type, value), type.scale);
      break;
    case kDate:
      AppendDate(value.number, out);
      break;
    case kTime:
      AppendTime(value.number, 0, out);
      break;
    case kTimestamp:
    case kTimestampLtz: {
      const int64_t rest = value.number % kMillisPerDay;
      AppendDate(value.number / kMillisPerDay - (rest < 0 ? 1 : 0), out);
      out += style.iso_times ? 'T' : ' ';
      AppendTime(rest < 0 ? rest + kMillisPerDay : rest, value.nanos, out);
      if (type.kind == kTimestampLtz) out += 'Z';
      break;
    }
    default: {
      const fmt::format_int digits(value.number);
      out.append(digits.data(), digits.size());
    }
  }
}

Status AppendJson(const DataType& type, const Value& value, const TextStyle& style,
                  std::string& out) {
  if (value.null) {
    out += "null";
  } else if (type.kind == kString || type.kind == kChar) {
    AppendJsonString(value.bytes, out);
  } else if (type.kind == kRow) {
    std::vector<Value> members(type.children.size());
    TRY(DecodeRow(style.nested_format, type.children, value.bytes, members));
    return AppendJsonObject(type.children, members, style, out);
  } else if (type.nested()) {
    return AppendJsonList(type, value.bytes, style, out);
  } else {
    const size_t start = out.size();
    AppendText(type, value, style, out);
    // JSON has no numbers for NaN and the infinities.
    const bool bare = type.kind <= kBigInt || type.kind == kDecimal ||
                      (type.kind <= kDouble && out.back() <= '9');
    if (!bare) out.insert(start, 1, '"').push_back('"');
  }
  return {};
}

Status AppendJsonObject(std::span<const Field> fields, std::span<const Value> values,
                        const TextStyle& style, std::string& out) {
  for (size_t i = 0; i < fields.size(); ++i) {
    out += i == 0 ? '{' : ',';
    AppendJsonString(fields[i].name, out);
    out += ':';
    TRY(AppendJson(fields[i].type, values[i], style, out));
  }
  out += '}';
  return {};
}

}  // namespace freshet
