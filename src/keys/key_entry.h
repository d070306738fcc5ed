#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/ids.h"

namespace freshet {

// A key with its value, or with its deletion, in one allocation.
class KeyEntry {
 public:
  struct Free {
    void operator()(KeyEntry* entry) const { ::operator delete(entry); }
  };
  using Ptr = std::unique_ptr<KeyEntry, Free>;

  enum class State : uint8_t {
    kPending,  // Not yet committed.
    kDirty,    // Committed, but not in the store.
    kFrozen,   // On its way to the store.
    kStale,    // On its way to the store, and replaced since.
    kClean,    // A copy of what the store has.
  };

  // An empty value is a deletion. A key has 65,535 bytes at most.
  static Ptr Make(std::string_view key, std::string_view value, Offset offset, State state);

  [[nodiscard]] std::string_view key() const { return {bytes(), key_size_}; }
  [[nodiscard]] std::string_view value() const { return {bytes() + key_size_, value_size_}; }
  [[nodiscard]] bool deleted() const { return value_size_ == 0; }
  // Of the log record that made it.
  [[nodiscard]] Offset offset() const { return offset_; }
  // The memory that it takes, with its share of the containers that list it.
  [[nodiscard]] int64_t footprint() const;
  // Starts bringing a short entry into the processor's cache.
  void Prefetch() const {
    for (size_t at = 0; at < 192; at += 64) __builtin_prefetch(bytes() - sizeof(KeyEntry) + at);
  }

 private:
  friend class KeyIndex;

  KeyEntry() = default;
  // `newer` has the same key and footprint.
  void Assign(const KeyEntry& newer);
  [[nodiscard]] const char* bytes() const { return reinterpret_cast<const char*>(this + 1); }

  Offset offset_{};
  uint32_t value_size_ = 0;
  uint32_t slot_ = 0;  // Its place in the list of entries in its state.
  uint16_t key_size_ = 0;
  State state_ = State::kPending;
  int8_t row_change_ = 0;  // What committing it does to the number of rows.
  bool used_ = false;      // Since eviction last passed it.
};

}  // namespace freshet
