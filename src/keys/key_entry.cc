#include "keys/key_entry.h"

#include <algorithm>
#include <bit>
#include <new>

namespace freshet {
namespace {

// Allocators have four sizes between one power of two and the next.
size_t BlockSize(size_t key_size, size_t value_size) {
  const size_t size = sizeof(KeyEntry) + key_size + value_size;
  const size_t step = std::max<size_t>(std::bit_floor(size) / 4, 16);
  return (size + step - 1) & ~(step - 1);
}

}  // namespace

KeyEntry::Ptr KeyEntry::Make(std::string_view key, std::string_view value, Offset offset,
                             State state) {
  char* memory = static_cast<char*>(::operator new(BlockSize(key.size(), value.size())));
  std::ranges::copy(value, std::ranges::copy(key, memory + sizeof(KeyEntry)).out);
  Ptr entry(new (memory) KeyEntry);
  entry->offset_ = offset;
  entry->value_size_ = static_cast<uint32_t>(value.size());
  entry->key_size_ = static_cast<uint16_t>(key.size());
  entry->state_ = state;
  return entry;
}

int64_t KeyEntry::footprint() const {
  constexpr size_t kListings = 32;
  return static_cast<int64_t>(BlockSize(key_size_, value_size_) + kListings);
}

void KeyEntry::Assign(const KeyEntry& newer) {
  std::ranges::copy(newer.value(), reinterpret_cast<char*>(this + 1) + key_size_);
  value_size_ = newer.value_size_;
  offset_ = newer.offset_;
}

}  // namespace freshet
