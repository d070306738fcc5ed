#pragma once

#include <span>
#include <vector>

#include "format/statistics.h"

namespace freshet {

// A filter on rows, used to skip batches by their statistics.
struct Predicate {
  // The leaf functions have Fluss's numbers.
  enum class Function : uint8_t {
    kEqual,
    kNotEqual,
    kLess,
    kLessOrEqual,
    kGreater,
    kGreaterOrEqual,
    kIsNull,
    kIsNotNull,
    kStartsWith,
    kContains,
    kEndsWith,
    kIn,
    kNotIn,
    kAnd,
    kOr,
  };

  // False only if no row of a batch with these statistics can pass.
  [[nodiscard]] bool MayMatch(std::span<const Field> columns,
                              std::span<const ColumnStatistics> statistics, int32_t rows) const;

  // The default, an AND of nothing, passes every row.
  Function function = Function::kAnd;
  size_t column = 0;
  std::vector<Value> literals;  // Of the column's type.
  std::vector<Predicate> children;
};

}  // namespace freshet
