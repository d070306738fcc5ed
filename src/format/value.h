#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"
#include "format/types.h"

namespace freshet {

constexpr int64_t kNanosPerMicro = 1000;
constexpr int64_t kMicrosPerMilli = 1000;
constexpr int64_t kNanosPerMilli = 1'000'000;

// One field of a row, whose type says which members count. It borrows its bytes.
struct Value {
  bool operator==(const Value&) const = default;

  bool null = true;
  // A timestamp's nanoseconds within its millisecond.
  int32_t nanos = 0;
  // Booleans, integers, a float's bits, days, milliseconds, and an unscaled narrow decimal.
  int64_t number = 0;
  // Text, bytes, an unscaled wide decimal (big-endian), and a nested value as rows encode it.
  std::string_view bytes;

  static Value Number(int64_t number) { return {.null = false, .number = number}; }
  static Value Bytes(std::string_view bytes) { return {.null = false, .bytes = bytes}; }
};

inline bool IsInteger(const DataType& type) {
  return type.kind >= TypeKind::kTinyInt && type.kind <= TypeKind::kBigInt;
}
inline bool IsNumber(const DataType& type) {
  return (type.kind >= TypeKind::kTinyInt && type.kind <= TypeKind::kDouble) ||
         type.kind == TypeKind::kDecimal;
}
inline bool IsWideDecimal(const DataType& type) {
  return type.kind == TypeKind::kDecimal && type.precision > 18;
}
inline bool IsTimestamp(const DataType& type) {
  return type.kind == TypeKind::kTimestamp || type.kind == TypeKind::kTimestampLtz;
}
inline bool HasNanos(const DataType& type) { return IsTimestamp(type) && type.precision > 3; }

// The width of Value::number in fixed-width layouts, or 0 for a type that uses Value::bytes.
inline size_t NumberWidth(const DataType& type) {
  using enum TypeKind;
  switch (type.kind) {
    case kBoolean:
    case kTinyInt:
      return 1;
    case kSmallInt:
      return 2;
    case kInt:
    case kFloat:
    case kDate:
    case kTime:
      return 4;
    case kBigInt:
    case kDouble:
    case kTimestamp:
    case kTimestampLtz:
      return 8;
    case kDecimal:
      return IsWideDecimal(type) ? 0 : 8;
    default:
      return 0;
  }
}

// Reads a signed number of 1, 2, 4 or 8 bytes. No bytes give 0.
int64_t LoadNumber(std::string_view bytes);

// Appends the low `width` bytes of `number`.
inline void PutNumber(std::string& out, int64_t number, size_t width) {
  out.append(reinterpret_cast<const char*>(&number), width);
}

// A TIME or timestamp from nanoseconds, rounded down to what the type holds in rows and in Arrow.
Result<Value> TimeValue(const DataType& type, __int128 nanos);

// A decimal's unscaled value. A wide one holds at most 16 bytes.
__int128 Unscaled(const DataType& type, const Value& value);
// The shortest big-endian two's complement form of an unscaled value.
std::string WideDecimalBytes(__int128 unscaled);

}  // namespace freshet
