#include <boost/algorithm/string/predicate.hpp>

#include "format/decimal.h"
#include "sql/text/text_values.h"

namespace freshet {
namespace {

namespace chrono = std::chrono;

// Reads the parts of a date and time from left to right. A part that is not there sets `bad`.
class TimeReader {
 public:
  explicit TimeReader(std::string_view text) : rest_(text) {}

  Result<chrono::sys_days> Date(DateOrder order) {
    if (DigitsAhead() == 8 || DigitsAhead() == 14) {
      const int packed = Digits(8);
      return Day(packed / 10000, packed / 100 % 100, packed % 100);
    }
    if (const size_t digits = DigitsAhead();
        digits == 4 || (digits == 5 && rest_.substr(5).starts_with('-'))) {
      const int year = Digits(digits);
      const int month = Separated(&TimeReader::Month);
      const int day = Separated(&TimeReader::Small);
      bad = bad || year > int{chrono::year::max()};
      // A result spells the years before 1 in this way.
      return Day(TakeWord("(bc)") ? 1 - year : year, month, day);
    }
    const bool named_first = DigitsAhead() == 0;
    const int first = named_first ? Month() : Small();
    const bool dotted = rest_.starts_with('.');
    Separate();
    const bool named_second = DigitsAhead() == 0;
    const int second = named_second ? Month() : Small();
    Separate();
    if (!bad && DigitsAhead() == 2) return Fail(Errc::kMalformed, "needs a year of four digits");
    const int year = Digits(4);
    if (named_first || named_second)
      return named_first ? Day(year, first, second) : Day(year, second, first);
    if (order == DateOrder::kUnknown && (dotted || first > 12 || first == second))
      order = DateOrder::kDayFirst;
    if (order == DateOrder::kUnknown && second > 12) order = DateOrder::kMonthFirst;
    if (order == DateOrder::kUnknown && !bad)
      return Fail(Errc::kMalformed,
                  "may have the day or the month first; give date_order as dmy or mdy");
    return order == DateOrder::kDayFirst ? Day(year, second, first) : Day(year, first, second);
  }

  chrono::nanoseconds Time() {
    const bool packed = DigitsAhead() == 6;
    int hour = packed ? Digits(2) : Small();
    bad = bad || (!packed && !Take(':'));
    const int minute = Digits(2);
    const int second = packed || Take(':') ? Digits(2) : 0;
    int64_t nanos = 0;
    if (Take('.') || Take(',')) {
      const size_t count = DigitsAhead();
      const auto kept = static_cast<int>(std::min<size_t>(count, 9));
      nanos = Digits(kept) * static_cast<int64_t>(PowerOfTen(9 - kept));
      rest_.remove_prefix(count - kept);
    }
    if (const bool late = TakeWord("pm"); late || TakeWord("am")) {
      bad = bad || hour < 1 || hour > 12;
      hour = hour % 12 + (late ? 12 : 0);
    }
    bad = bad || hour > 23 || minute > 59 || second > 59;
    return chrono::seconds(hour * 3600 + minute * 60 + second) + chrono::nanoseconds(nanos);
  }

  std::optional<chrono::seconds> ZoneOffset() {
    const bool named = TakeWord("z") || TakeWord("utc") || TakeWord("gmt");
    Take(' ');
    const bool west = Take('-');
    if (!west && !Take('+')) return named ? std::optional(chrono::seconds(0)) : std::nullopt;
    const int hours = DigitsAhead() == 4 ? Digits(2) : Small();
    const int minutes = Take(':') || DigitsAhead() > 0 ? Digits(2) : 0;
    bad = bad || hours > 18 || minutes > 59;
    return chrono::minutes((hours * 60 + minutes) * (west ? -1 : 1));
  }

  // The offset of a zone such as Europe/Paris, when its clock shows that time.
  std::optional<chrono::seconds> NamedZoneOffset(chrono::seconds shown) {
    TextRules named;
    if (bad || !rest_.contains('/') || !named.SetZone(std::string(TrimBlanks(rest_))))
      return std::nullopt;
    rest_ = {};
    return named.OffsetOfClock(shown);
  }

  void SkipToTime() {
    while (Take(',') || Take(' ') || Take('T') || Take('t')) {
    }
  }
  [[nodiscard]] bool done() const { return rest_.empty(); }

  bool bad = false;

 private:
  bool Take(char c) {
    const bool there = rest_.starts_with(c);
    rest_.remove_prefix(there ? 1 : 0);
    return there;
  }
  bool TakeWord(std::string_view word) {
    const size_t skip = rest_.starts_with(' ') ? 1 : 0;
    if (rest_.size() <= skip || (rest_[skip] | 0x20) != (word[0] | 0x20) ||
        !boost::istarts_with(rest_.substr(skip), word, std::locale::classic()))
      return false;
    rest_.remove_prefix(skip + word.size());
    return true;
  }
  [[nodiscard]] size_t DigitsAhead() const {
    return std::ranges::find_if(rest_, [](char c) { return c < '0' || c > '9'; }) - rest_.begin();
  }
  int Digits(size_t count) {
    int number = 0;
    bad = bad || count == 0 || rest_.size() < count;
    for (size_t i = 0; i < count && !bad; ++i) {
      bad = rest_[i] < '0' || rest_[i] > '9';
      number = number * 10 + (rest_[i] - '0');
    }
    rest_.remove_prefix(std::min(count, rest_.size()));
    return bad ? 0 : number;
  }
  int Small() { return Digits(DigitsAhead() > 2 ? 0 : DigitsAhead()); }
  int Month() {
    if (DigitsAhead() > 0) return Small();
    for (int month = 1; const std::string_view name : kMonthNames) {
      if (TakeWord(name) || (month == 9 && TakeWord("sept")) || TakeWord(name.substr(0, 3)))
        return month;
      ++month;
    }
    bad = true;
    return 0;
  }
  void Separate() {
    const bool mark = Take('-') || Take('/') || Take('.') || Take(',');
    bad = (!Take(' ') && !mark) || bad;
  }
  int Separated(int (TimeReader::*read)()) {
    Separate();
    return (this->*read)();
  }
  chrono::sys_days Day(int year, unsigned month, unsigned day) {
    const chrono::year_month_day date{chrono::year(year), chrono::month(month), chrono::day(day)};
    bad = bad || !date.ok();
    return bad ? chrono::sys_days() : chrono::sys_days(date);
  }

  std::string_view rest_;
};

// A quick way for the commonest spelling: 2024-01-31 23:59:00, perhaps with a T and a fraction.
// Gives the nanoseconds since 1970 that it shows.
std::optional<__int128> ReadPlainTimestamp(std::string_view text) {
  constexpr size_t kWhole = 19;
  if (text.size() < kWhole || text.size() == kWhole + 1 || text.size() > kWhole + 10 ||
      text[4] != '-' || text[7] != '-' || (text[10] != ' ' && text[10] != 'T') || text[13] != ':' ||
      text[16] != ':' || (text.size() > kWhole && text[kWhole] != '.'))
    return std::nullopt;
  bool digits = true;
  const auto number = [&](size_t from, size_t to) {
    int64_t value = 0;
    for (size_t i = from; i < to; ++i) {
      digits &= text[i] >= '0' && text[i] <= '9';
      value = value * 10 + (text[i] - '0');
    }
    return value;
  };
  const chrono::year_month_day date{chrono::year(static_cast<int>(number(0, 4))),
                                    chrono::month(number(5, 7)), chrono::day(number(8, 10))};
  const int64_t hour = number(11, 13);
  const int64_t minute = number(14, 16);
  const int64_t second = number(17, kWhole);
  const int64_t fraction = number(kWhole + 1, text.size());
  if (!digits || !date.ok() || hour > 23 || minute > 59 || second > 59) return std::nullopt;
  const chrono::seconds shown = chrono::sys_days(date).time_since_epoch() +
                                chrono::seconds(hour * 3600 + minute * 60 + second);
  return __int128{shown.count()} * 1'000'000'000 +
         fraction * PowerOfTen(static_cast<int32_t>(kWhole + 10 - text.size()));
}

}  // namespace

Status TextRules::SetZone(const std::string& name) try {
  TimeReader reader(name);
  const auto offset = reader.ZoneOffset();
  const bool fixed = offset && reader.done() && !reader.bad;
  zone = fixed ? nullptr : chrono::locate_zone(name);
  zone_offset = fixed ? *offset : chrono::seconds(0);
  zone_name = name;
  // As ICU spells it.
  if (const int64_t minutes = std::abs(zone_offset.count()) / 60; fixed)
    zone_name = minutes == 0 ? "UTC"
                             : fmt::format("GMT{}{:02}:{:02}", zone_offset.count() < 0 ? '-' : '+',
                                           minutes / 60, minutes % 60);
  return {};
} catch (const std::runtime_error&) {
  return Fail(Errc::kInvalidConfig,
              "{:.80?} is not a time zone, such as UTC, +08:00 or Europe/Paris", name);
}

chrono::seconds TextRules::OffsetAtInstant(chrono::seconds instant) const {
  return zone ? zone->get_info(chrono::sys_seconds(instant)).offset : zone_offset;
}

chrono::seconds TextRules::OffsetOfClock(chrono::seconds shown) const {
  return zone ? zone->get_info(chrono::local_seconds(shown)).first.offset : zone_offset;
}

Result<Value> ConvertTime(const DataType& type, std::string_view text, const TextRules& rules) {
  if (type.kind == TypeKind::kTimestamp) {
    if (const std::optional<__int128> shown = ReadPlainTimestamp(text))
      return TimeValue(type, *shown);
  }
  TimeReader reader(text);
  const bool dated = type.kind != TypeKind::kTime;
  const Result<chrono::sys_days> day = dated ? reader.Date(rules.date_order) : chrono::sys_days();
  if (!day)
    return Fail(Errc::kMalformed, "{:?} {}", FirstCharacters(text, 80), day.error().message);
  reader.SkipToTime();
  const chrono::nanoseconds time = dated && reader.done() ? chrono::nanoseconds() : reader.Time();
  const chrono::seconds shown = day->time_since_epoch() + chrono::floor<chrono::seconds>(time);
  std::optional<chrono::seconds> offset;
  if (dated && !reader.done())
    offset = reader.NamedZoneOffset(shown).or_else([&] { return reader.ZoneOffset(); });
  if (reader.bad || !reader.done()) {
    const char* example = type.kind == TypeKind::kDate ? "date, such as 2024-01-31"
                                                       : "timestamp, such as 2024-01-31 23:59:00";
    return Fail(Errc::kMalformed, "{:?} is not a valid {}", FirstCharacters(text, 80),
                dated ? example : "time, such as 23:59:00");
  }
  // A date is the one that is written, unless the rules name a zone to take it in.
  if (type.kind == TypeKind::kDate && (!offset || rules.zone_name == "UTC"))
    return Value::Number(day->time_since_epoch().count());

  // A TIMESTAMP_LTZ is an instant, and a TIMESTAMP is what a clock in the zone shows.
  chrono::seconds seconds = shown - offset.value_or(chrono::seconds());
  if (type.kind == TypeKind::kTimestampLtz && !offset) {
    seconds -= rules.OffsetOfClock(seconds);
  } else if (type.kind != TypeKind::kTimestampLtz && offset) {
    seconds += rules.OffsetAtInstant(seconds);
  }
  if (type.kind == TypeKind::kDate)
    return Value::Number(chrono::floor<chrono::days>(seconds).count());
  return TimeValue(type, __int128{seconds.count()} * 1'000'000'000 + time.count() % 1'000'000'000);
}

}  // namespace freshet
