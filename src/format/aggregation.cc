#include "format/aggregation.h"

#include <array>
#include <bit>
#include <boost/multiprecision/cpp_int.hpp>
#include <cmath>
#include <tuple>

#include "base/units.h"
#include "format/bitmaps.h"
#include "format/decimal.h"

namespace freshet {
namespace {

using enum TypeKind;

double RealOf(const DataType& type, const Value& value) {
  return type.kind == kFloat ? std::bit_cast<float>(static_cast<int32_t>(value.number))
                             : std::bit_cast<double>(value.number);
}

Result<Value> CalculateDecimal(const DataType& type, bool multiply, const Value& a, const Value& b,
                               std::string& space) {
  using Wide = boost::multiprecision::int256_t;
  Wide result = Unscaled(type, a);
  if (multiply) {
    result *= Unscaled(type, b);
    const Wide unit = PowerOfTen(type.scale);
    result = (result + result.sign() * (unit / 2)) / unit;
  } else {
    result += Unscaled(type, b);
  }
  if (abs(result) < PowerOfTen(type.precision))
    return DecimalValue(type, static_cast<__int128>(result), space);
  return Fail(Errc::kMalformed, "the {} does not fit {}", multiply ? "product" : "sum",
              ToString(type));
}

Result<Value> Calculate(const DataType& type, bool multiply, const Value& a, const Value& b,
                        std::string& space) {
  const auto apply = [&](auto x, auto y) { return multiply ? x * y : x + y; };
  if (type.kind == kDecimal) return CalculateDecimal(type, multiply, a, b, space);
  if (type.kind == kFloat || type.kind == kDouble) {
    const double result = apply(RealOf(type, a), RealOf(type, b));
    return Value::Number(type.kind == kFloat ? std::bit_cast<int32_t>(static_cast<float>(result))
                                             : std::bit_cast<int64_t>(result));
  }
  // Integers wrap around, as Java's do.
  const uint64_t result = apply(static_cast<uint64_t>(a.number), static_cast<uint64_t>(b.number));
  return Value::Number(LoadNumber({reinterpret_cast<const char*>(&result), NumberWidth(type)}));
}

}  // namespace

std::strong_ordering CompareValues(const DataType& type, const Value& a, const Value& b) {
  if (type.kind == kDecimal) return Unscaled(type, a) <=> Unscaled(type, b);
  if (type.kind != kFloat && type.kind != kDouble) {
    return std::tie(a.number, a.nanos, a.bytes) <=> std::tie(b.number, b.nanos, b.bytes);
  }
  const auto canonical = [&](const Value& value) {
    return std::isnan(RealOf(type, value)) ? std::numeric_limits<double>::quiet_NaN()
                                           : RealOf(type, value);
  };
  return std::strong_order(canonical(a), canonical(b));
}

Result<Aggregator> Aggregator::For(const Field& column) {
  using enum Function;
  Aggregator aggregator;
  aggregator.column_ = &column;
  if (!column.aggregate) return aggregator;
  const auto refuse = [&](std::string_view why) {
    return Fail(Errc::kInvalidConfig, "the aggregation function '{}' of column '{}': {}",
                column.aggregate->function, column.name, why);
  };
  // Fluss cannot tell a first value that was null from none, so its two are the same.
  static constexpr std::array kFunctions = {kSum,   kProduct, kMax,         kMin,     kFirst,
                                            kFirst, kLast,    kLastNotNull, kList,    kList,
                                            kAnd,   kOr,      kBitmap32,    kBitmap64};
  const Result<size_t> choice =
      ParseChoice(column.aggregate->function,
                  {"sum", "product", "max", "min", "first_value", "first_value_ignore_nulls",
                   "last_value", "last_value_ignore_nulls", "listagg", "string_agg", "bool_and",
                   "bool_or", "rbm32", "rbm64"});
  if (!choice) return refuse(choice.error().message);
  const Function function = aggregator.function_ = kFunctions[*choice];

  const TypeKind kind = column.type.kind;
  const bool number = IsNumber(column.type);
  const bool text = kind == kChar || kind == kString;
  const bool ordered = number || text || (kind >= kDate && kind <= kTimestampLtz);
  const std::array takes = {
      number, number, ordered,          ordered,          true,           true,
      true,   text,   kind == kBoolean, kind == kBoolean, kind == kBytes, kind == kBytes};
  if (!takes[std::to_underlying(function)])
    return refuse("it does not take " + ToString(column.type));
  for (const auto& [name, value] : column.aggregate->parameters) {
    if (function != kList || name != "delimiter")
      return refuse("it has no parameter '" + name + "'");
    aggregator.delimiter_ = value;
  }
  return aggregator;
}

Result<Value> Aggregator::Combine(const Value& held, const Value& next, std::string& space) const {
  using enum Function;
  if (function_ == kLast) return next;
  if (next.null) return held;
  // A first bitmap is read too. Were a bad one stored, no other could ever be added to it.
  if (held.null && function_ < kBitmap32) return next;
  const auto combine = [&]() -> Result<Value> {
    switch (function_) {
      case kSum:
      case kProduct:
        return Calculate(column_->type, function_ == kProduct, held, next, space);
      case kMax:
        return std::is_lt(CompareValues(column_->type, held, next)) ? next : held;
      case kMin:
        return std::is_lt(CompareValues(column_->type, held, next)) ? held : next;
      case kFirst:
        return held;
      case kAnd:
        return held.number == 0 ? held : next;
      case kOr:
        return held.number != 0 ? held : next;
      case kList:
        return Value::Bytes(space.assign(held.bytes).append(delimiter_).append(next.bytes));
      case kBitmap32:
      case kBitmap64: {
        const std::array both = {next.bytes, held.bytes};
        const auto bitmaps = std::span(both).first(held.null ? 1 : 2);
        space = TRY(function_ == kBitmap32 ? UniteBitmaps32(bitmaps) : UniteBitmaps64(bitmaps));
        return held.null ? next : Value::Bytes(space);
      }
      default:
        return next;
    }
  };
  return combine().transform_error([&](const Error& error) {
    return Fail(error.code, "column '{}': {}", column_->name, error.message).error();
  });
}

}  // namespace freshet
