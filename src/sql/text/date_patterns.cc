#include "sql/text/date_patterns.h"

#include <boost/algorithm/string/predicate.hpp>
#include <chrono>

#include "sql/text/text_values.h"

namespace freshet {
namespace {

namespace chrono = std::chrono;

constexpr std::array<std::string_view, 7> kWeekdayNames{
    "Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};
constexpr int64_t kDayNanos = 86'400'000'000'000;
constexpr std::string_view kTwelveHours = "%I:%i:%S %p";
constexpr std::string_view kTwentyFourHours = "%H:%i:%S";

bool IsAsciiLetter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
bool IsAsciiDigit(char c) { return c >= '0' && c <= '9'; }
bool IsAsciiBlank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// Doris would give a pattern without specifiers as its own result, which nobody means.
Result<std::string_view> WithSpecifiers(std::string_view pattern) {
  if (pattern.contains('%')) return pattern;
  const std::string_view java = TrimBlanks(pattern);
  if (java == "yyyyMMdd") return "%Y%m%d";
  if (java == "yyyy-MM-dd") return "%Y-%m-%d";
  if (java == "yyyy-MM-dd HH:mm:ss") return "%Y-%m-%d %H:%i:%s";
  return Fail(Errc::kMalformed,
              "{:?} is not a date pattern; write it with specifiers, such as %Y-%m-%d %H:%i:%s",
              FirstCharacters(pattern, 80));
}

std::unexpected<Error> UnknownSpecifier(char letter) {
  return Fail(Errc::kMalformed, "a date pattern cannot have {:?}", std::string{'%', letter});
}

// Week 1 starts on the year's first Sunday, or else on the Monday of the week that has January 4.
chrono::sys_days FirstWeek(chrono::year year, bool sundays) {
  if (sundays) return chrono::sys_days(year / chrono::January / chrono::Sunday[1]);
  const chrono::sys_days fourth = year / chrono::January / 4;
  return fourth - (chrono::weekday(fourth) - chrono::Monday);
}

class PatternWriter {
 public:
  PatternWriter(chrono::sys_days day, chrono::nanoseconds time, std::string& out)
      : day_(day), date_(day), time_(time), out_(out) {}

  Status Write(std::string_view pattern) {
    for (size_t i = 0; i < pattern.size(); ++i) {
      const bool marked = pattern[i] == '%' && i + 1 < pattern.size();
      if (marked) ++i;
      if (!marked || !IsAsciiLetter(pattern[i])) {
        out_ += pattern[i];
      } else if (pattern[i] == 'r' || pattern[i] == 'T') {
        TRY(Write(pattern[i] == 'r' ? kTwelveHours : kTwentyFourHours));
      } else if (!WriteName(pattern[i])) {
        const auto [number, width] = NumberFor(pattern[i]);
        if (width == 0) return UnknownSpecifier(pattern[i]);
        const fmt::format_int digits(number);
        out_.append(width - std::min(width, digits.size()), '0');
        out_.append(digits.data(), digits.size());
      }
    }
    return {};
  }

 private:
  bool WriteName(char letter) {
    const size_t length = letter == 'a' || letter == 'b' ? 3 : std::string_view::npos;
    if (letter == 'a' || letter == 'W') {
      out_ += kWeekdayNames[chrono::weekday(day_).c_encoding()].substr(0, length);
    } else if (letter == 'b' || letter == 'M') {
      out_ += kMonthNames[unsigned{date_.month()} - 1].substr(0, length);
    } else if (letter == 'p') {
      out_ += chrono::is_pm(time_.hours()) ? "PM" : "AM";
    } else if (letter == 'D') {
      const unsigned day{date_.day()};
      constexpr std::array kSuffixes{"th", "st", "nd", "rd"};
      out_ += fmt::format("{}{}", day, kSuffixes[day / 10 == 1 || day % 10 > 3 ? 0 : day % 10]);
    } else {
      return false;
    }
    return true;
  }

  // The year whose weeks include the day.
  [[nodiscard]] chrono::year WeekYear(bool sundays) const {
    chrono::year year = date_.year() + chrono::years(1);
    while (day_ < FirstWeek(year, sundays)) --year;
    return year;
  }
  [[nodiscard]] int64_t Week(chrono::year year, bool sundays) const {
    return chrono::floor<chrono::weeks>(day_ - FirstWeek(year, sundays)).count() + 1;
  }

  // The number, and its least count of digits. The count is 0 for an unknown specifier.
  [[nodiscard]] std::pair<int64_t, size_t> NumberFor(char letter) const {
    switch (letter) {
      case 'Y':
        return {int{date_.year()}, 4};
      case 'y':
        return {int{date_.year()} % 100, 2};
      case 'm':
      case 'c':
        return {unsigned{date_.month()}, letter == 'm' ? 2 : 1};
      case 'd':
      case 'e':
        return {unsigned{date_.day()}, letter == 'd' ? 2 : 1};
      case 'j':
        return {(day_ - chrono::sys_days(date_.year() / 1 / 1)).count() + 1, 3};
      case 'w':
        return {chrono::weekday(day_).c_encoding(), 1};
      case 'U':
      case 'u':
        return {Week(date_.year(), letter == 'U'), 2};
      case 'V':
      case 'v':
        return {Week(WeekYear(letter == 'V'), letter == 'V'), 2};
      case 'X':
      case 'x':
        return {int{WeekYear(letter == 'X')}, 4};
      case 'H':
      case 'k':
        return {time_.hours().count(), letter == 'H' ? 2 : 1};
      case 'h':
      case 'I':
      case 'l':
        return {chrono::make12(time_.hours()).count(), letter == 'l' ? 1 : 2};
      case 'i':
        return {time_.minutes().count(), 2};
      case 'S':
      case 's':
        return {time_.seconds().count(), 2};
      case 'f':
        return {time_.subseconds().count() / 1000, 6};
      case 'n':
        return {time_.subseconds().count(), 9};
      default:
        return {0, 0};
    }
  }

  chrono::sys_days day_;
  chrono::year_month_day date_;
  chrono::hh_mm_ss<chrono::nanoseconds> time_;
  std::string& out_;
};

// Gathers the parts of a time from a text. A part that does not match its specifier sets `bad_`.
class PatternReader {
 public:
  explicit PatternReader(std::string_view text) : rest_(text) {}

  Status Read(std::string_view pattern) {
    for (size_t i = 0; i < pattern.size() && !bad_; ++i) {
      TakeWhile(IsAsciiBlank);
      if (rest_.empty()) break;
      const bool marked = pattern[i] == '%' && i + 1 < pattern.size();
      if (marked) ++i;
      const char c = pattern[i];
      if (!marked || c == '%') {
        bad_ = !IsAsciiBlank(c) && std::exchange(rest_, rest_.substr(1))[0] != c;
      } else if (c == 'r' || c == 'T') {
        TRY(Read(c == 'r' ? kTwelveHours : kTwentyFourHours));
      } else if (!ReadOfDate(c) && !ReadOfTime(c) && !Skip(c)) {
        return UnknownSpecifier(c);
      }
    }
    return {};
  }

  [[nodiscard]] std::optional<ClockNanos> Time() const {
    const std::optional<chrono::sys_days> day = Day();
    if (bad_ || !day || hour_ > 23 || (twelve_hours_ && (hour_ < 1 || hour_ > 12)) ||
        minute_ > 59 || second_ > 59)
      return std::nullopt;
    const int64_t hour = twelve_hours_ ? hour_ % 12 + (afternoon_ ? 12 : 0) : hour_;
    return ClockNanos{day->time_since_epoch().count()} * kDayNanos +
           ClockNanos{hour * 3600 + int64_t{minute_} * 60 + second_} * 1'000'000'000 + nanos_;
  }

 private:
  bool ReadOfDate(char letter) {
    const auto among = [&](std::string_view letters) { return letters.contains(letter); };
    if (among("Yy")) {
      const size_t before = rest_.size();
      year_ = Number(letter == 'Y' ? 4 : 2);
      if (before - rest_.size() <= 2) year_ += year_ < 70 ? 2000 : 1900;
    } else if (among("mc")) {
      month_ = Number(2);
    } else if (among("Mb")) {
      month_ = Name(kMonthNames) + 1;
    } else if (among("deD")) {
      day_ = Number(2);
      if (letter == 'D') TakeWhile(IsAsciiLetter, 2);
    } else if (letter == 'j') {
      day_of_year_ = Number(3);
    } else if (among("Waw")) {
      weekday_ = letter == 'w' ? Number(1) : Name(kWeekdayNames);
    } else if (among("UuVv")) {
      week_ = Number(2);
      week_letter_ = letter;
    } else if (among("Xx")) {
      week_year_ = Number(4);
      week_year_letter_ = letter;
    } else {
      return false;
    }
    return true;
  }

  bool ReadOfTime(char letter) {
    if (std::string_view("HkhIl").contains(letter)) {
      hour_ = Number(2);
      twelve_hours_ = letter != 'H' && letter != 'k';
    } else if (letter == 'i') {
      minute_ = Number(2);
    } else if (letter == 'S' || letter == 's') {
      second_ = Number(2);
    } else if (letter == 'f' || letter == 'n') {
      const size_t before = rest_.size();
      nanos_ = Number(9);
      for (size_t digits = before - rest_.size(); digits < 9; ++digits) nanos_ *= 10;
    } else if (letter == 'p') {
      const std::string_view word = TakeWhile(IsAsciiLetter, 2);
      afternoon_ = boost::iequals(word, "pm");
      bad_ = !twelve_hours_ || (!afternoon_ && !boost::iequals(word, "am"));
    } else {
      return false;
    }
    return true;
  }

  bool Skip(char letter) {
    if (letter == '@') TakeWhile(IsAsciiLetter);
    if (letter == '#') TakeWhile(IsAsciiDigit);
    if (letter == '.') TakeWhile([](char c) { return std::ispunct(c, std::locale::classic()); });
    return std::string_view("@#.").contains(letter);
  }

  [[nodiscard]] std::optional<chrono::sys_days> Day() const {
    if (week_ && weekday_) {
      // %V counts the weeks of %X, and %v those of %x. %U and %u count those of %Y.
      const bool sundays = week_letter_ == 'U' || week_letter_ == 'V';
      const bool own_year = week_letter_ == 'V' || week_letter_ == 'v';
      const bool matched = own_year ? week_year_letter_ == (sundays ? 'X' : 'x') && *week_ > 0
                                    : week_year_letter_ == 0 && year_ >= 0;
      if (!matched || *week_ > 53 || *weekday_ > 6) return std::nullopt;
      return FirstWeek(chrono::year(own_year ? week_year_ : year_), sundays) +
             chrono::days((*week_ - 1) * 7 + (sundays ? *weekday_ : (*weekday_ + 6) % 7));
    }
    if (year_ < 0) return std::nullopt;
    const chrono::year year(year_);
    if (day_of_year_ > 0) return chrono::sys_days(year / 1 / 1) + chrono::days(day_of_year_ - 1);
    const chrono::year_month_day date = year / month_ / day_;
    return date.ok() ? std::optional(chrono::sys_days(date)) : std::nullopt;
  }

  std::string_view TakeWhile(bool (*fits)(char), size_t most = SIZE_MAX) {
    size_t count = 0;
    while (count < std::min(most, rest_.size()) && fits(rest_[count])) ++count;
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  int Number(size_t most_digits) {
    const std::string_view digits = TakeWhile(IsAsciiDigit, most_digits);
    bad_ = digits.empty();
    return std::ranges::fold_left(digits, 0, [](int sum, char c) { return sum * 10 + (c - '0'); });
  }

  // The position of the only name that starts with the next word.
  int Name(std::span<const std::string_view> names) {
    const auto fits = [word = TakeWhile(IsAsciiLetter)](std::string_view name) {
      return boost::istarts_with(name, word, std::locale::classic());
    };
    bad_ = std::ranges::count_if(names, fits) != 1;
    return static_cast<int>(std::ranges::find_if(names, fits) - names.begin());
  }

  std::string_view rest_;
  bool bad_ = false;
  int year_ = -1;
  int month_ = 0;
  int day_ = 0;
  int day_of_year_ = 0;
  std::optional<int> weekday_;  // From 0 for Sunday.
  std::optional<int> week_;
  char week_letter_ = 0;
  int week_year_ = 0;
  char week_year_letter_ = 0;
  int hour_ = 0;
  bool twelve_hours_ = false;
  bool afternoon_ = false;
  int minute_ = 0;
  int second_ = 0;
  int nanos_ = 0;
};

}  // namespace

Status AppendByPattern(ClockNanos time, std::string_view pattern, std::string& out) {
  constexpr chrono::sys_days kFirst = chrono::year(0) / 1 / 1;
  constexpr chrono::sys_days kEnd = chrono::year(10'000) / 1 / 1;
  const ClockNanos since = time - ClockNanos{kFirst.time_since_epoch().count()} * kDayNanos;
  if (since < 0 || since / kDayNanos >= (kEnd - kFirst).count())
    return Fail(Errc::kMalformed, "a date pattern takes only the years 0 to 9999");
  return PatternWriter(kFirst + chrono::days(static_cast<int64_t>(since / kDayNanos)),
                       chrono::nanoseconds(static_cast<int64_t>(since % kDayNanos)), out)
      .Write(TRY(WithSpecifiers(pattern)));
}

Result<ClockNanos> ParseByPattern(std::string_view text, std::string_view pattern) {
  PatternReader reader(text);
  TRY(reader.Read(TRY(WithSpecifiers(pattern))));
  if (const std::optional<ClockNanos> time = reader.Time()) return *time;
  return Fail(Errc::kMalformed, "{:?} is not a date in the pattern {:?}", FirstCharacters(text, 80),
              FirstCharacters(pattern, 80));
}

bool PatternHasTime(std::string_view pattern) {
  pattern = WithSpecifiers(pattern).value_or("");
  for (size_t i = 0; i + 1 < pattern.size(); ++i) {
    if (pattern[i] != '%') continue;
    if (std::string_view("HkhIliSsfnprT").contains(pattern[++i])) return true;
  }
  return false;
}

}  // namespace freshet
