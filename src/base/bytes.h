#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

// Bytes are held in std::string and viewed through std::string_view, as protobuf and RocksDB do.
// Numbers are little-endian unless a name says otherwise.
namespace freshet {

static_assert(std::endian::native == std::endian::little);

template <typename T>
T Load(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <typename T>
void Store(char* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

// Takes the type as an explicit argument, so that a format's widths are spelled where it is
// written.
template <typename T>
void Put(std::string& out, std::type_identity_t<T> value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

template <typename T>
void PutBigEndian(std::string& out, std::type_identity_t<T> value) {
  Put<T>(out, std::byteswap(value));
}

inline void PutVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

// A varint length, then the bytes.
inline void PutSized(std::string& out, std::string_view bytes) {
  PutVarint(out, bytes.size());
  out.append(bytes);
}

constexpr size_t RoundUp(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

// Bitmaps put their first bit in the low end of their first byte.
constexpr size_t BitmapSize(size_t bits) { return (bits + 7) / 8; }
inline bool GetBit(const char* bitmap, size_t bit) {
  return ((bitmap[bit / 8] >> (bit % 8)) & 1) != 0;
}
inline void SetBit(char* bitmap, size_t bit) {
  bitmap[bit / 8] = static_cast<char>(bitmap[bit / 8] | (1 << (bit % 8)));
}

// Grows `out` by `size` bytes that the caller must fill, and returns their start.
inline char* Extend(std::string& out, size_t size) {
  const size_t before = out.size();
  out.resize_and_overwrite(before + size, [](char*, size_t length) { return length; });
  return out.data() + before;
}

// CRC-32C, continuing from the checksum of the bytes that came before.
uint32_t Crc32c(std::string_view bytes, uint32_t before = 0);

// Reads untrusted bytes from the front. A read past the end gives zero or nothing and clears ok()
// for good, so a caller checks once, after a run of reads.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  template <typename T>
  T Get() {
    const std::string_view bytes = Take(sizeof(T));
    return bytes.empty() ? T{} : Load<T>(bytes.begin());
  }

  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) [[unlikely]] {
      Exhaust();
      return {};
    }
    const std::string_view bytes(rest_.begin(), rest_.begin() + size);
    rest_.remove_prefix(size);
    return bytes;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (size_t i = 0; i < rest_.size() && i < 10; ++i) {
      const auto byte = static_cast<uint8_t>(rest_[i]);
      value |= uint64_t{byte & 0x7fU} << (7 * i);
      if (byte < 0x80) {
        rest_.remove_prefix(i + 1);
        return value;
      }
    }
    Exhaust();
    return 0;
  }

  // What PutSized() wrote.
  std::string_view Sized() { return Take(Varint()); }

  [[nodiscard]] bool ok() const { return ok_; }
  // Whether every byte was read, and no more.
  [[nodiscard]] bool done() const { return ok_ && rest_.empty(); }
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  void Exhaust() {
    ok_ = false;
    rest_ = {};
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace freshet
