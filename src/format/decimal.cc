#include "format/decimal.h"

#include <algorithm>
#include <array>

#include "base/units.h"

namespace freshet {

__int128 PowerOfTen(int32_t exponent) {
  static constexpr auto kPowers = [] {
    std::array<__int128, 39> powers{1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
    return powers;
  }();
  return kPowers[exponent];
}

Value DecimalValue(const DataType& type, __int128 unscaled, std::string& space) {
  if (!IsWideDecimal(type)) return Value::Number(static_cast<int64_t>(unscaled));
  space = WideDecimalBytes(unscaled);
  return Value::Bytes(space);
}

Result<__int128> ParseDecimal(const DataType& type, std::string_view text) {
  constexpr int64_t kMaxExponent = 1'000'000;
  const size_t e = text.find_first_of("eE");
  const Result<int64_t> exponent =
      e == std::string_view::npos ? 0
                                  : ParseInteger(text.substr(e + 1), -kMaxExponent, kMaxExponent);
  const bool negative = text.starts_with('-');
  std::string digits(text.substr(0, e).substr(negative || text.starts_with('+') ? 1 : 0));
  const size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1);
  if (!exponent || digits.empty() || digits.find_first_not_of("0123456789") != std::string::npos) {
    return Fail(Errc::kMalformed, "{:.80?} is not a decimal number", text);
  }

  const auto digit = [&](int64_t i) {
    return i >= 0 && i < std::ssize(digits) ? digits[i] - '0' : 0;
  };
  const int64_t kept = static_cast<int64_t>(point) + *exponent + type.scale;
  const auto first = static_cast<int64_t>(digits.find_first_not_of('0'));
  if (first < 0) return 0;
  if (kept - first <= type.precision) {
    __int128 unscaled = 0;
    for (int64_t i = first; i < kept; ++i) unscaled = unscaled * 10 + digit(i);
    if (digit(kept) >= 5) ++unscaled;
    if (FitsPrecision(type, unscaled)) return negative ? -unscaled : unscaled;
  }
  return Fail(Errc::kMalformed, "{:.80} does not fit {}", text, ToString(type));
}

std::string FormatDecimal(__int128 unscaled, int32_t scale) {
  std::string text = fmt::format("{:0{}}", unscaled, scale + (unscaled < 0 ? 2 : 1));
  if (scale > 0) text.insert(text.size() - scale, ".");
  return text;
}

}  // namespace freshet
