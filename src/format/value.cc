#include "format/value.h"

#include "base/bytes.h"
#include "format/decimal.h"

namespace freshet {

int64_t LoadNumber(std::string_view bytes) {
  switch (bytes.size()) {
    case 1:
      return Load<int8_t>(bytes.begin());
    case 2:
      return Load<int16_t>(bytes.begin());
    case 4:
      return Load<int32_t>(bytes.begin());
    case 8:
      return Load<int64_t>(bytes.begin());
    default:
      return 0;
  }
}

Result<Value> TimeValue(const DataType& type, __int128 nanos) {
  const int32_t digits =
      type.kind == TypeKind::kTime ? std::min(type.precision, 3) : type.precision;
  const auto split = [&]<typename Number>(Number all) -> Result<Value> {
    const auto floor = [](Number number, Number unit) {
      const Number rest = number % unit;
      return number - rest - (rest < 0 ? unit : 0);
    };
    all = floor(all, static_cast<Number>(PowerOfTen(9 - digits)));
    if (type.precision > 6 && all != static_cast<int64_t>(all))
      return Fail(Errc::kMalformed, "{} holds only the years 1678 to 2261", ToString(type));
    const Number whole = floor(all, kNanosPerMilli);
    return Value{.null = false,
                 .nanos = static_cast<int32_t>(all - whole),
                 .number = static_cast<int64_t>(whole / kNanosPerMilli)};
  };
  // Dividing 128 bits takes many times as long.
  return nanos >= 0 && nanos <= INT64_MAX ? split(static_cast<int64_t>(nanos)) : split(nanos);
}

__int128 Unscaled(const DataType& type, const Value& value) {
  if (!IsWideDecimal(type)) return value.number;
  const bool negative = !value.bytes.empty() && GetBit(value.bytes.begin(), 7);
  unsigned __int128 bits = negative ? -1 : 0;
  for (const char byte : value.bytes) bits = bits << 8 | static_cast<uint8_t>(byte);
  return static_cast<__int128>(bits);
}

std::string WideDecimalBytes(__int128 unscaled) {
  int size = 1;
  while (size < 16 && (unscaled >> (8 * size - 1)) != (unscaled < 0 ? -1 : 0)) ++size;
  std::string bytes;
  for (int i = size - 1; i >= 0; --i) bytes.push_back(static_cast<char>(unscaled >> (8 * i)));
  return bytes;
}

}  // namespace freshet
