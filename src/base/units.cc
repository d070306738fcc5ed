#include "base/units.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <charconv>
#include <limits>
#include <locale>
#include <ranges>
#include <span>

namespace freshet {
namespace {

// A unit is worth `multiplier / divisor` of the base unit.
struct Unit {
  std::array<std::string_view, 5> names;
  uint64_t multiplier = 1;
  uint64_t divisor = 1;
};

constexpr auto kTimeUnits = std::to_array<Unit>({
    {{"ns", "nano", "nanos", "nanosecond", "nanoseconds"}, 1, 1'000'000},
    {{"µs", "micro", "micros", "microsecond", "microseconds"}, 1, 1'000},
    {{"ms", "milli", "millis", "millisecond", "milliseconds"}, 1},
    {{"s", "sec", "secs", "second", "seconds"}, 1'000},
    {{"m", "min", "minute", "minutes"}, 60'000},
    {{"h", "hour", "hours"}, 3'600'000},
    {{"d", "day", "days"}, 86'400'000},
});

constexpr auto kSizeUnits = std::to_array<Unit>({
    {{"b", "bytes"}, 1},
    {{"k", "kb", "kibibytes"}, uint64_t{1} << 10},
    {{"m", "mb", "mebibytes"}, uint64_t{1} << 20},
    {{"g", "gb", "gibibytes"}, uint64_t{1} << 30},
    {{"t", "tb", "tebibytes"}, uint64_t{1} << 40},
});

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

bool SameWord(std::string_view a, std::string_view b) {
  return boost::algorithm::iequals(a, b, std::locale::classic());
}

// Reads a whole number and an optional unit. The result fits an int64_t. It is rounded up, because
// zero often means "never".
Result<uint64_t> ParseQuantity(std::string_view text, std::span<const Unit> units,
                               std::string_view expected) {
  const std::string_view trimmed = Trim(text);
  uint64_t number = 0;
  const auto [rest, error] = std::from_chars(trimmed.begin(), trimmed.end(), number);
  const std::string_view suffix = Trim({rest, trimmed.end()});
  const auto named = std::ranges::find_if(units, [&](const Unit& unit) {
    return std::ranges::any_of(unit.names, [&](auto name) { return SameWord(name, suffix); });
  });
  if (error == std::errc::invalid_argument || (!suffix.empty() && named == units.end())) {
    return Fail(Errc::kInvalidConfig, "expected {}, but got '{}'", expected, text);
  }
  const Unit unit = suffix.empty() ? Unit{} : *named;
  if (error != std::errc{} || number > std::numeric_limits<int64_t>::max() / unit.multiplier) {
    return Fail(Errc::kInvalidConfig, "expected {}, but '{}' is too large", expected, text);
  }
  return (number * unit.multiplier + unit.divisor - 1) / unit.divisor;
}

}  // namespace

Result<Millis> ParseDuration(std::string_view text) {
  return Millis(TRY(ParseQuantity(text, kTimeUnits, "a duration such as 500ms, 30s, 10min or 7d")));
}

Result<uint64_t> ParseByteSize(std::string_view text) {
  return ParseQuantity(text, kSizeUnits, "a size such as 512b, 64kb, 256mb or 1gb");
}

Result<int64_t> ParseInteger(std::string_view text, int64_t min, int64_t max) {
  std::string_view digits = Trim(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  int64_t number = 0;
  const auto [rest, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc{} || rest != digits.end() || number < min || number > max) {
    return Fail(Errc::kInvalidConfig, "expected a whole number from {} to {}, but got '{}'", min,
                max, text);
  }
  return number;
}

Result<bool> ParseBoolean(std::string_view text) {
  if (SameWord(Trim(text), "true")) return true;
  if (SameWord(Trim(text), "false")) return false;
  return Fail(Errc::kInvalidConfig, "expected true or false, but got '{}'", text);
}

Result<size_t> ParseChoice(std::string_view text, std::span<const std::string_view> words) {
  const auto found = std::ranges::find_if(
      words, [&](std::string_view word) { return SameWord(word, Trim(text)); });
  if (found != words.end()) return found - words.begin();
  return Fail(Errc::kInvalidConfig, "expected one of {}, not '{}'", fmt::join(words, ", "), text);
}

std::vector<std::string> SplitList(std::string_view list, std::string_view separator) {
  std::vector<std::string> items;
  for (const auto part : std::views::split(list, separator)) {
    if (const std::string_view item = Trim(std::string_view(part)); !item.empty())
      items.emplace_back(item);
  }
  return items;
}

}  // namespace freshet
