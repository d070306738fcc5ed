#pragma once

#include <array>
#include <chrono>
#include <string>
#include <string_view>

#include "base/result.h"
#include "format/encodings.h"
#include "format/value.h"

// Values as people and programs write them. What could mean two things is refused, unless the rules
// say which.
namespace freshet {

enum class DateOrder : uint8_t { kUnknown, kDayFirst, kMonthFirst };

enum class JsonKind : uint8_t { kNull, kString, kOther };

constexpr std::array<std::string_view, 12> kMonthNames{
    "January", "February", "March",     "April",   "May",      "June",
    "July",    "August",   "September", "October", "November", "December"};

struct TextRules {
  // "UTC", "+08:00" or "Europe/Paris".
  Status SetZone(const std::string& name);
  // How far the zone's clock is ahead of UTC at an instant, and when the clock shows a time. Both
  // are given as seconds since 1970.
  [[nodiscard]] std::chrono::seconds OffsetAtInstant(std::chrono::seconds instant) const;
  [[nodiscard]] std::chrono::seconds OffsetOfClock(std::chrono::seconds shown) const;

  char decimal_separator = 0;  // '.' or ','; 0 takes a point, and a comma only where it is plain.
  DateOrder date_order = DateOrder::kUnknown;
  RowFormat nested_format = RowFormat::kCompacted;
  // For JSON that programs send each other: bytes are in base64, a timestamp may be milliseconds
  // since 1970, and members that no field has are passed over.
  bool from_messages = false;
  // Whether bytes are spelled as a result spells them, with escapes such as \x00.
  bool escaped_bytes = false;
  std::string zone_name = "UTC";
  const std::chrono::time_zone* zone = nullptr;
  std::chrono::seconds zone_offset{};  // Where there is no `zone`.
};

// For other types than text and bytes, blanks around a value do not count, and nothing or "null" is
// null. Nested values are JSON. The value may borrow from `text` or `space`.
Result<Value> ConvertText(const DataType& type, std::string_view text, const TextRules& rules,
                          std::string& space);
// Its part for dates, times and timestamps, of text that is neither padded nor empty.
Result<Value> ConvertTime(const DataType& type, std::string_view text, const TextRules& rules);
// Its part for an ARRAY, MAP or ROW.
Result<Value> ConvertJson(const DataType& type, std::string_view text, const TextRules& rules,
                          std::string& space);

// Without spaces, no-break spaces, tabs and line ends around it.
std::string_view TrimBlanks(std::string_view text);
// The first `count` characters of UTF-8 text.
std::string_view FirstCharacters(std::string_view text, size_t count);
// In lower case, with a '_' for each run of what is no letter or digit.
std::string LooseName(std::string_view name);

}  // namespace freshet
