#pragma once

#include <concepts>

#include "base/bytes.h"

// A checked record is the size and the CRC of its body, as two uint32_t, and then the body.
namespace freshet {

constexpr size_t kCheckedPrefixSize = 8;

// The body is what `write` appends to `out`.
void PutChecked(std::string& out, const std::invocable auto& write) {
  const size_t start = out.size();
  out.append(kCheckedPrefixSize, '\0');
  write();
  const std::string_view body = std::string_view(out).substr(start + kCheckedPrefixSize);
  Store(&out[start], static_cast<uint32_t>(body.size()));
  Store(&out[start + 4], Crc32c(body));
}

// The size of a whole record, from its prefix.
inline uint64_t CheckedSize(const char* prefix) {
  return kCheckedPrefixSize + Load<uint32_t>(prefix);
}

// The next record's body, or no bytes if it is cut short or damaged.
inline std::string_view TakeChecked(ByteReader& records) {
  const auto size = records.Get<uint32_t>();
  const auto crc = records.Get<uint32_t>();
  const std::string_view body = records.Take(size);
  return Crc32c(body) == crc ? body : std::string_view();
}

}  // namespace freshet
