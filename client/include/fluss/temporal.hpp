#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace fluss {

// A day of the Gregorian calendar.
struct Date {
  int32_t days_since_epoch = 0;

  static Date FromDays(int32_t days) { return {days}; }
  // Months and days count from 1.
  static Date FromYMD(int year, int month, int day);

  int Year() const;
  int Month() const;
  int Day() const;
};

// A time of day.
struct Time {
  static constexpr int32_t kMillisPerSecond = 1'000;
  static constexpr int32_t kMillisPerMinute = 60'000;
  static constexpr int32_t kMillisPerHour = 3'600'000;

  int32_t millis_since_midnight = 0;

  static Time FromMillis(int32_t ms) { return {ms}; }
  static Time FromHMS(int hour, int minute, int second, int millis = 0) {
    return {((hour * 60 + minute) * 60 + second) * kMillisPerSecond + millis};
  }

  int Hour() const { return millis_since_midnight / kMillisPerHour; }
  int Minute() const { return millis_since_midnight / kMillisPerMinute % 60; }
  int Second() const { return millis_since_midnight / kMillisPerSecond % 60; }
  int Millis() const { return millis_since_midnight % kMillisPerSecond; }
};

// A value of either timestamp type. The nanoseconds are never negative, even before 1970.
struct Timestamp {
  static constexpr int32_t kMaxNanoOfMillisecond = 999'999;
  static constexpr int64_t kNanosPerMilli = 1'000'000;

  int64_t epoch_millis = 0;
  int32_t nano_of_millisecond = 0;

  static Timestamp FromMillis(int64_t ms) { return {ms, 0}; }
  static Timestamp FromMillisNanos(int64_t ms, int32_t nanos) {
    return {ms, std::clamp(nanos, 0, kMaxNanoOfMillisecond)};
  }
  static Timestamp FromTimePoint(std::chrono::system_clock::time_point tp) {
    const auto whole = std::chrono::floor<std::chrono::milliseconds>(tp);
    return {whole.time_since_epoch().count(),
            static_cast<int32_t>(std::chrono::nanoseconds(tp - whole).count())};
  }
};

}  // namespace fluss
