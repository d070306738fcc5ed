#pragma once

#include <string>

#include "base/result.h"
#include "format/value.h"

namespace freshet {

// Combines the values of one column, as Fluss's aggregation merge engine does. It borrows the
// column.
class Aggregator {
 public:
  // A column without a function keeps its last value that is not null. Fails with kInvalidConfig.
  static Result<Aggregator> For(const Field& column);

  // The value that follows `held`, which is null at first. It may borrow from either, or from
  // `space`.
  Result<Value> Combine(const Value& held, const Value& next, std::string& space) const;
  // Whether Combine() can fail on values that are each valid.
  [[nodiscard]] bool can_overflow() const {
    return function_ <= Function::kProduct && column_->type.kind == TypeKind::kDecimal;
  }
  [[nodiscard]] bool adds() const { return function_ == Function::kSum; }

 private:
  enum class Function : uint8_t {
    kSum,
    kProduct,
    kMax,
    kMin,
    kFirst,
    kLast,
    kLastNotNull,
    kList,
    kAnd,
    kOr,
    kBitmap32,
    kBitmap64,
  };

  const Field* column_ = nullptr;
  Function function_ = Function::kLastNotNull;
  std::string_view delimiter_ = ",";
};

// The order of two values that are not null, with NaN above all numbers and -0 below 0.
std::strong_ordering CompareValues(const DataType& type, const Value& a, const Value& b);

}  // namespace freshet
