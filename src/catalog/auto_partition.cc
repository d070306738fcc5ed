#include "catalog/auto_partition.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/bytes.h"
#include "base/units.h"

namespace freshet {
namespace {

namespace chrono = std::chrono;
using Unit = AutoPartition::Unit;

// Each unit's fields, in the order that makes values sort by time.
constexpr auto kPatterns =
    std::to_array<std::string_view>({"yyyy", "yyyyQ", "yyyyMM", "yyyyMMdd", "yyyyMMddHH"});

// Gives `visit` each run of one field's letter, and each other character with `false`.
void Walk(std::string_view pattern, const auto& visit) {
  for (bool quoted = false; !pattern.empty();) {
    const bool field = !quoted && std::isalpha(static_cast<uint8_t>(pattern[0])) != 0;
    const std::string_view part =
        pattern.substr(0, field ? pattern.find_first_not_of(pattern[0]) : 1);
    if (part == "'") {
      quoted = !quoted;
    } else {
      visit(part, field);
    }
    pattern.remove_prefix(part.size());
  }
}

std::string Render(std::string_view pattern, chrono::year_month_day date, int64_t hour) {
  const auto month = static_cast<unsigned>(date.month());
  const std::map<char, int64_t> fields = {{'y', static_cast<int>(date.year())},
                                          {'Q', (month + 2) / 3},
                                          {'M', month},
                                          {'d', static_cast<unsigned>(date.day())},
                                          {'H', hour}};
  std::string text;
  Walk(pattern, [&](std::string_view part, bool field) {
    text += field ? fmt::format("{:0{}}", fields.at(part[0]), part.size()) : std::string(part);
  });
  return text;
}

}  // namespace

Status AutoPartition::SetZone(std::string_view name) {
  std::string_view rest = name.substr(name.starts_with("GMT") || name.starts_with("UTC") ? 3 : 0);
  if (rest.starts_with('+') || rest.starts_with('-')) {
    const size_t colon = std::min(rest.find(':'), rest.size());
    const int64_t hours = TRY(ParseInteger(rest.substr(1, colon - 1), 0, 18));
    const int64_t minutes =
        colon == rest.size() ? 0 : TRY(ParseInteger(rest.substr(colon + 1), 0, 59));
    offset = chrono::minutes((hours * 60 + minutes) * (rest[0] == '-' ? -1 : 1));
    return {};
  }
  try {
    zone = chrono::locate_zone(name);
    return {};
  } catch (const std::runtime_error&) {
    return Fail(Errc::kInvalidConfig, "'{}' is not a time zone such as Europe/Paris or GMT+02:00",
                name);
  }
}

std::string_view AutoPartition::Pattern() const {
  return format.empty() ? kPatterns[std::to_underlying(unit)] : format;
}

size_t AutoPartition::Position(const TableDescriptor& table) const {
  return key.empty() ? 0
                     : std::ranges::find(table.partition_key, key) - table.partition_key.begin();
}

Status AutoPartition::Check(const TableDescriptor& table) const {
  std::string fields;
  bool fit_for_names = true;
  Walk(Pattern(), [&](std::string_view part, bool field) {
    if (field) fields += part == "QQ" ? "Q" : part;
    fit_for_names = fit_for_names && (std::isalnum(static_cast<uint8_t>(part[0])) != 0 ||
                                      part == "-" || part == "_");
  });
  if (fields != kPatterns[std::to_underlying(unit)] || !fit_for_names) {
    return Fail(Errc::kInvalidTable,
                "table.auto-partition.time-format must have the fields {} in that order, with only "
                "'-', '_' or quoted letters between them, not '{}'",
                kPatterns[std::to_underlying(unit)], format);
  }
  if (!enabled) return {};
  const std::vector<std::string>& columns = table.partition_key;
  if (columns.empty())
    return Fail(Errc::kInvalidConfig, "automatic partitions need a partition key");
  if (Position(table) == columns.size() || (key.empty() && columns.size() > 1)) {
    return Fail(Errc::kInvalidTable,
                "table.auto-partition.key must name one of the partition key's columns");
  }
  if (columns.size() > 1 && precreate > 0) {
    return Fail(
        Errc::kInvalidTable,
        "table.auto-partition.num-precreate must be 0 for a partition key of several columns");
  }
  const Field& column = table.schema.columns[*table.schema.Find(columns[Position(table)])];
  if (column.type.kind == TypeKind::kDate && format != "yyyy-MM-dd") {
    return Fail(Errc::kInvalidTable,
                "column '{}' is a DATE, so table.auto-partition.time-format must be yyyy-MM-dd",
                column.name);
  }
  return {};
}

std::string AutoPartition::ValueAt(Timestamp now, int32_t periods) const {
  if (unit == Unit::kHour) now += chrono::hours(periods);
  const Timestamp local =
      now + (offset ? *offset : (zone ? zone : chrono::current_zone())->get_info(now).offset);
  const auto day = chrono::floor<chrono::days>(local);
  chrono::year_month_day date = day + chrono::days(unit == Unit::kDay ? periods : 0);
  if (unit < Unit::kDay)
    date += chrono::months(periods * std::array{12, 3, 1}[std::to_underlying(unit)]);
  return Render(Pattern(), date, chrono::floor<chrono::hours>(local - day).count());
}

std::vector<std::string> AutoPartition::Upcoming(Timestamp now) const {
  std::vector<std::string> values;
  for (int32_t i = 0; enabled && i < precreate; ++i) values.push_back(ValueAt(now, i));
  return values;
}

std::string AutoPartition::Oldest(Timestamp now) const {
  // Each is over a thousand years, which is as good as for ever.
  constexpr std::array kLongest = {1000, 4000, 12'000, 366'000, 8'800'000};
  return enabled && retention >= 0 && retention < kLongest[std::to_underlying(unit)]
             ? ValueAt(now, -retention)
             : "";
}

bool AutoPartition::IsTime(std::string_view value) const {
  std::map<char, int> fields = {{'Q', 1}, {'M', 1}, {'d', 1}};
  ByteReader in(value);
  Walk(Pattern(), [&](std::string_view part, bool field) {
    const Result<int64_t> number = ParseInteger(in.Take(part.size()), 0, 9999);
    if (field) fields[part[0]] = static_cast<int>(number.value_or(0));
  });
  const auto date = chrono::year(fields['y']) / (fields['M'] + 3 * fields['Q'] - 3) / fields['d'];
  return date.ok() && fields['H'] < 24 && Render(Pattern(), date, fields['H']) == value;
}

Status AutoPartition::CheckValue(std::string_view value, Timestamp now, bool may_be_late) const {
  if (!IsTime(value)) {
    return Fail(Errc::kInvalidPartition,
                "the partition value '{}' does not have the table's time format, {}", value,
                Pattern());
  }
  if (may_be_late || value >= Oldest(now)) return {};
  return Fail(Errc::kInvalidPartition,
              "the partition value '{}' has expired; the oldest that is kept is '{}'", value,
              Oldest(now));
}

}  // namespace freshet
