#include "format/predicate.h"

#include <algorithm>
#include <bit>
#include <compare>
#include <tuple>

namespace freshet {
namespace {

using enum Predicate::Function;

// Engines disagree on how NaN and the two zeros compare, so those are left unordered.
template <typename Float>
std::partial_ordering CompareFloats(Float a, Float b) {
  return a == 0 && b == 0 ? std::partial_ordering::unordered : a <=> b;
}

// Every test below rules a batch out only on a definite order, so "unordered" keeps it.
std::partial_ordering Compare(const DataType& type, const Value& a, const Value& b) {
  if (a.null || b.null || type.nested()) return std::partial_ordering::unordered;
  switch (type.kind) {
    case TypeKind::kFloat:
      return CompareFloats(std::bit_cast<float>(static_cast<int32_t>(a.number)),
                           std::bit_cast<float>(static_cast<int32_t>(b.number)));
    case TypeKind::kDouble:
      return CompareFloats(std::bit_cast<double>(a.number), std::bit_cast<double>(b.number));
    case TypeKind::kDecimal:
      return Unscaled(type, a) <=> Unscaled(type, b);
    default:
      return std::tie(a.number, a.nanos, a.bytes) <=> std::tie(b.number, b.nanos, b.bytes);
  }
}

bool RulesOut(Predicate::Function function, const DataType& type, const ColumnStatistics& bounds,
              const Value& literal) {
  Value min = bounds.min;
  Value max = bounds.max;
  if (function == kStartsWith) {
    min.bytes = min.bytes.substr(0, literal.bytes.size());
    max.bytes = max.bytes.substr(0, literal.bytes.size());
  }
  const std::partial_ordering low = Compare(type, min, literal);
  const std::partial_ordering high = Compare(type, max, literal);
  switch (function) {
    case kEqual:
    case kStartsWith:
      return std::is_gt(low) || std::is_lt(high);
    case kNotEqual:
      return std::is_eq(low) && std::is_eq(high);
    case kLess:
      return std::is_gteq(low);
    case kLessOrEqual:
      return std::is_gt(low);
    case kGreater:
      return std::is_lteq(high);
    case kGreaterOrEqual:
      return std::is_lt(high);
    default:
      return false;
  }
}

}  // namespace

bool Predicate::MayMatch(std::span<const Field> columns,
                         std::span<const ColumnStatistics> statistics, int32_t rows) const {
  const auto may_match = [&](const Predicate& child) {
    return child.MayMatch(columns, statistics, rows);
  };
  if (function == kAnd) return std::ranges::all_of(children, may_match);
  if (function == kOr) return std::ranges::any_of(children, may_match);

  const auto bounds = std::ranges::find(statistics, column, &ColumnStatistics::column);
  if (bounds == statistics.end()) return true;
  if (function == kIsNull) return bounds->null_count != 0;
  if (bounds->null_count == rows) return false;
  if (function == kIsNotNull) return true;

  const DataType& type = columns[column].type;
  if (function == kIn) {
    return std::ranges::any_of(literals, [&](const Value& literal) {
      return !literal.null && !RulesOut(kEqual, type, *bounds, literal);
    });
  }
  return std::ranges::none_of(literals, [&](const Value& literal) {
    return RulesOut(function == kNotIn ? kNotEqual : function, type, *bounds, literal);
  });
}

}  // namespace freshet
