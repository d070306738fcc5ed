#include "catalog/auto_partition.h"

#include "testing/matchers.h"

namespace freshet {
namespace {

using namespace std::chrono_literals;
using enum AutoPartition::Unit;
using testing::ElementsAre;

// It is already April in Tokyo, and Paris has put its clocks forward that morning.
constexpr Timestamp kNow = std::chrono::sys_days(2024y / 3 / 31) + 23h;

AutoPartition Every(AutoPartition::Unit unit, const char* zone, const char* format = "") {
  AutoPartition rule{.enabled = true, .unit = unit, .format = format};
  Must(rule.SetZone(zone));
  return rule;
}

TEST(AutoPartition, NamesPeriodsInTheTablesZone) {
  EXPECT_THAT(Every(kQuarter, "UTC").Upcoming(kNow), ElementsAre("20241", "20242"));
  EXPECT_THAT(Every(kMonth, "Asia/Tokyo", "yyyy-MM").Upcoming(kNow),
              ElementsAre("2024-04", "2024-05"));
  EXPECT_THAT(Every(kDay, "GMT-08:00").Upcoming(kNow), ElementsAre("20240331", "20240401"));
  EXPECT_THAT(Every(kHour, "Europe/Paris", "yyyyMMdd'T'HH").Upcoming(kNow),
              ElementsAre("20240401T01", "20240401T02"));
  EXPECT_EQ(Every(kMonth, "UTC").Oldest(kNow), "202308");
  EXPECT_TRUE(Failed(AutoPartition().SetZone("Mars/Olympus"), Errc::kInvalidConfig));
}

TEST(AutoPartition, RefusesAValueThatIsNoTimeOrHasExpired) {
  const AutoPartition daily = Every(kDay, "UTC");
  EXPECT_TRUE(daily.CheckValue("20240324", kNow, false));
  for (const char* value : {"20240323", "20240431", "2024-04-01", "202404011", "today"}) {
    EXPECT_TRUE(Failed(daily.CheckValue(value, kNow, false), Errc::kInvalidPartition, value));
  }
}

}  // namespace
}  // namespace freshet
