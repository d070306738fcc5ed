#include "format/predicate.h"

#include <bit>
#include <limits>
#include <ranges>

#include "testing/matchers.h"

namespace freshet {
namespace {

using enum Predicate::Function;

bool MayMatch(TypeKind kind, Predicate::Function function, Value literal, Value min, Value max) {
  const Predicate predicate{.function = function, .literals = {literal}};
  return predicate.MayMatch(std::array{Field{"c", {kind}}},
                            std::array{ColumnStatistics{0, 0, min, max}}, 10);
}

TEST(Predicate, SkipsABatchExactlyWhenNoValueInItsBoundsPasses) {
  const std::vector<std::pair<Predicate::Function, std::function<bool(int, int)>>> functions = {
      {kEqual, std::equal_to()},  {kNotEqual, std::not_equal_to()},
      {kLess, std::less()},       {kLessOrEqual, std::less_equal()},
      {kGreater, std::greater()}, {kGreaterOrEqual, std::greater_equal()},
      {kIn, std::equal_to()},     {kNotIn, std::not_equal_to()},
  };
  const auto small = std::views::iota(-2, 3);
  for (const auto& [function, passes] : functions) {
    for (const auto [literal, min, max] : std::views::cartesian_product(small, small, small)) {
      if (min > max) continue;
      const bool any = std::ranges::any_of(std::views::iota(min, max + 1),
                                           [&](int value) { return passes(value, literal); });
      EXPECT_EQ(MayMatch(TypeKind::kInt, function, Value::Number(literal), Value::Number(min),
                         Value::Number(max)),
                any)
          << static_cast<int>(function) << ": " << literal << " in " << min << " to " << max;
    }
  }
}

TEST(Predicate, ComparesAPrefixWithTheBoundsCutToItsLength) {
  const auto starts_with = [](std::string_view prefix) {
    return MayMatch(TypeKind::kString, kStartsWith, Value::Bytes(prefix), Value::Bytes("melon"),
                    Value::Bytes("peach"));
  };
  EXPECT_TRUE(starts_with("me"));
  EXPECT_TRUE(starts_with("pea"));
  EXPECT_FALSE(starts_with("ma"));
  EXPECT_FALSE(starts_with("pear"));
}

TEST(Predicate, KeepsABatchWhoseOrderIsInDoubt) {
  const auto of = [](double number) { return Value::Number(std::bit_cast<int64_t>(number)); };
  const Value nan = of(std::numeric_limits<double>::quiet_NaN());
  EXPECT_TRUE(MayMatch(TypeKind::kDouble, kEqual, nan, of(1), of(2)));
  EXPECT_TRUE(MayMatch(TypeKind::kDouble, kLess, of(0.0), of(-0.0), of(2)));
  EXPECT_TRUE(MayMatch(TypeKind::kDouble, kEqual, of(5), {}, {}));
  EXPECT_FALSE(MayMatch(TypeKind::kDouble, kEqual, of(5), of(1), of(2)));
}

}  // namespace
}  // namespace freshet
