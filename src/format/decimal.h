#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "format/value.h"

// Decimals as unscaled numbers, as values and as text.
namespace freshet {

// `exponent` is from 0 to 38.
__int128 PowerOfTen(int32_t exponent);

inline bool FitsPrecision(const DataType& type, __int128 unscaled) {
  return unscaled < PowerOfTen(type.precision) && unscaled > -PowerOfTen(type.precision);
}

// The value may borrow from `space`.
Value DecimalValue(const DataType& type, __int128 unscaled, std::string& space);

// Reads text such as "-12.50" or "1e3", and rounds it half away from zero to the type's scale.
Result<__int128> ParseDecimal(const DataType& type, std::string_view text);
// With all of the scale's digits, and no exponent.
std::string FormatDecimal(__int128 unscaled, int32_t scale);

}  // namespace freshet
