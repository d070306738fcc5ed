#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/result.h"
#include "format/table_descriptor.h"

namespace freshet {

// Which partitions a table that is partitioned by time should have.
struct AutoPartition {
  enum class Unit : uint8_t { kYear, kQuarter, kMonth, kDay, kHour };

  // Checks the properties against each other and the table's partition key.
  [[nodiscard]] Status Check(const TableDescriptor& table) const;
  // Its column's place in the partition key.
  [[nodiscard]] size_t Position(const TableDescriptor& table) const;

  // The values of this period and of those to be made ahead of time.
  [[nodiscard]] std::vector<std::string> Upcoming(Timestamp now) const;
  // Values that sort before this one have expired.
  [[nodiscard]] std::string Oldest(Timestamp now) const;
  [[nodiscard]] bool IsTime(std::string_view value) const;
  // Whether it is a time, and sorts before `oldest`.
  [[nodiscard]] bool HasExpired(std::string_view value, std::string_view oldest) const {
    return value < oldest && IsTime(value);
  }
  // Whether it sorts before the period of `now`.
  [[nodiscard]] bool HasEnded(std::string_view value, Timestamp now) const {
    return value < ValueAt(now, 0);
  }
  // Fails with kInvalidPartition unless a new partition may have this value.
  [[nodiscard]] Status CheckValue(std::string_view value, Timestamp now, bool may_be_late) const;

  // Takes a name such as "Asia/Tokyo", or an offset such as "GMT+05:30".
  Status SetZone(std::string_view name);

  bool enabled = false;
  std::string key;
  Unit unit = Unit::kDay;
  std::string format;  // Java's pattern. Empty for the unit's own.
  int32_t precreate = 2;
  int32_t retention = 7;  // Negative keeps all.
  // With neither, it is the server's zone.
  const std::chrono::time_zone* zone = nullptr;
  std::optional<std::chrono::minutes> offset;

 private:
  [[nodiscard]] std::string_view Pattern() const;
  // The value of the period `periods` after that of `now`.
  [[nodiscard]] std::string ValueAt(Timestamp now, int32_t periods) const;
};

}  // namespace freshet
