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
  const auto floor = [](__int128 number, __int128 unit) {
    return number - (number % unit + unit) % unit;
  };
  nanos = floor(nanos, PowerOfTen(9 - (type.kind == TypeKind::kTime ? std::min(type.precision, 3)
                                                                    : type.precision)));
  if (type.precision > 6 && nanos != static_cast<int64_t>(nanos))
    return Fail(Errc::kMalformed, "{} holds only the years 1678 to 2261", ToString(type));
  const __int128 whole = floor(nanos, kNanosPerMilli);
  return Value{.null = false,
               .nanos = static_cast<int32_t>(nanos - whole),
               .number = static_cast<int64_t>(whole / kNanosPerMilli)};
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
