#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <string_view>

#include "base/bytes.h"

namespace freshet {

// Bytes that grow at their end, for loops in which a call into std::string would cost more than the
// work.
class ByteBuffer {
 public:
  [[nodiscard]] char* data() const { return bytes_.get(); }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] std::string_view view() const { return {data(), size_}; }

  // Adds `count` bytes that the caller must fill, and returns their start.
  char* Extend(size_t count) {
    if (size_ + count + sizeof(int64_t) > capacity_) [[unlikely]]
      Grow(count);
    size_ += count;
    return data() + size_ - count;
  }
  void Append(std::string_view bytes) { std::ranges::copy(bytes, Extend(bytes.size())); }
  void AppendZeros(size_t count) { std::fill_n(Extend(count), count, '\0'); }
  // The low `width` bytes of `number`.
  void AppendNumber(int64_t number, size_t width) { Store(Extend(width), number); }
  // As PutVarint().
  void AppendVarint(uint64_t number) {
    constexpr size_t kLongest = 10;
    char* out = Extend(kLongest);
    for (; number >= 0x80; number >>= 7) *out++ = static_cast<char>(number | 0x80);
    *out++ = static_cast<char>(number);
    size_ = out - data();
  }
  // Makes room for that many more.
  void Reserve(size_t count) {
    Extend(count);
    size_ -= count;
  }
  void Truncate(size_t size) { size_ = std::min(size_, size); }

 private:
  struct Free {
    void operator()(char* bytes) const { std::free(bytes); }
  };

  // There is always room for a whole number beyond the end.
  [[gnu::noinline]] void Grow(size_t count) {
    capacity_ = std::max(capacity_ * 2, size_ + count + 64);
    void* grown = std::realloc(data(), capacity_);
    if (!grown) throw std::bad_alloc();
    std::ignore = bytes_.release();
    bytes_.reset(static_cast<char*>(grown));
  }

  std::unique_ptr<char, Free> bytes_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace freshet
