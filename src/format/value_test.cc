#include <array>

#include "format/bitmaps.h"
#include "format/decimal.h"
#include "format/partition_name.h"
#include "testing/matchers.h"

namespace freshet {
namespace {

TEST(Decimal, IsRoundedHalfAwayFromZeroOrRefused) {
  const DataType type{.kind = TypeKind::kDecimal, .precision = 5, .scale = 2};
  for (const auto& [text, expected] :
       std::initializer_list<std::pair<const char*, const char*>>{{"1", "1.00"},
                                                                  {"-.005", "-0.01"},
                                                                  {"+0.004", "0.00"},
                                                                  {"000999.994", "999.99"},
                                                                  {"1.5E2", "150.00"},
                                                                  {"12e-3", "0.01"},
                                                                  {"1e-900", "0.00"},
                                                                  {"0e900", "0.00"}}) {
    EXPECT_EQ(FormatDecimal(Must(ParseDecimal(type, text)), type.scale), expected) << text;
  }
  for (const char* text : {"", ".", "-", "1,5", "1.2.3", "1e", "NaN", "1000", "999.995", "1e900"}) {
    EXPECT_TRUE(Failed(ParseDecimal(type, text), Errc::kMalformed)) << text;
  }
}

TEST(PartitionText, ThatIsNotHowItsTypeIsWrittenIsRefused) {
  using enum TypeKind;
  std::string space;
  for (const auto& [kind, text] :
       std::initializer_list<std::pair<TypeKind, const char*>>{{kInt, "01"},
                                                               {kTinyInt, "128"},
                                                               {kDate, "2023-02-29"},
                                                               {kDate, "2024"},
                                                               {kBytes, "f"},
                                                               {kBoolean, "yes"},
                                                               {kDouble, "1"},
                                                               {kTime, "10-61-00_000"},
                                                               {kTimestamp, "-"}}) {
    EXPECT_TRUE(Failed(ParsePartitionText({kind}, text, space), Errc::kInvalidPartition)) << text;
  }
  EXPECT_EQ(Must(ParsePartitionText({kTimestamp}, "1969-12-31-23-59-59_5", space)).number, -500);
}

TEST(Bitmap64, ThatIsCutShortOrDamagedNeverMakesOneThatCannotBeRead) {
  using namespace std::string_literals;
  // The number 7: a leaf, and a list of one container that is an array.
  const std::string seven = "\1\1\0\0\0\0\0\0\0"s + "\4\0\0\0"s + std::string(14, '\0') +
                            "\1\0\0\0\xfe\1\0\0\0"s + "\1\2\1\0\0\0\7\0"s + "\1"s +
                            std::string(15, '\0');
  const auto unite = [&](std::string_view other) {
    return UniteBitmaps64(std::array<std::string_view, 2>{seven, other});
  };
  EXPECT_EQ(Must(unite(seven)), seven);
  for (size_t i = 0; i < seven.size(); ++i) {
    EXPECT_TRUE(Failed(unite(seven.substr(0, i)), Errc::kMalformed)) << i;
    for (const char byte : {'\0', '\1', '\3', '\xff'}) {
      std::string damaged = seven;
      damaged[i] = byte;
      if (const auto united = unite(damaged)) EXPECT_EQ(Must(unite(*united)), *united) << i;
    }
  }
}

}  // namespace
}  // namespace freshet
