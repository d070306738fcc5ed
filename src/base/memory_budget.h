#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

namespace freshet {

// How server.memory is divided. What is left over covers code, stacks, metadata, the working space
// of requests being served and the allocator's slack.
struct MemoryBudget {
  explicit MemoryBudget(uint64_t total) : total_bytes(total) {}

  // Recent and changed rows of primary-key tables.
  [[nodiscard]] uint64_t rows() const { return divisible() * 66 / 100; }
  // RocksDB's blocks, filters and indexes.
  [[nodiscard]] uint64_t blocks() const { return divisible() * 8 / 100; }
  // Requests being received and replies being sent.
  [[nodiscard]] uint64_t network() const { return divisible() * 12 / 100; }
  // Queries, and then loads. While they run, these are borrowed from the recent rows.
  [[nodiscard]] uint64_t queries() const { return std::max<uint64_t>(divisible() / 4, 32 << 20); }
  [[nodiscard]] uint64_t loads() const { return divisible() / 10; }
  // All jobs together, with the loads among them. What they use of it is borrowed in the same way.
  [[nodiscard]] uint64_t jobs() const { return divisible() * 3 / 10; }
  // The rows that a rowset's writer gathers, to sort them or to write them together.
  [[nodiscard]] uint64_t rowset_buffer() const {
    return std::min<uint64_t>(total_bytes / 64, 64 << 20);
  }
  // The most that one reply, or the changelog of one batch, may hold before compression.
  [[nodiscard]] uint64_t largest_item() const {
    return std::min<uint64_t>(total_bytes / 8, uint64_t{1} << 30);
  }

  uint64_t total_bytes;

 private:
  [[nodiscard]] uint64_t divisible() const {
    constexpr uint64_t kProgramBytes = uint64_t{96} << 20;
    return total_bytes - std::min(total_bytes / 4 * 3, kProgramBytes);
  }
};

// Counts the bytes held for one purpose. Holders consult it and slow down; it never refuses by
// itself. Thread-safe.
class MemoryPool {
 public:
  explicit MemoryPool(uint64_t limit_bytes) : limit_(static_cast<int64_t>(limit_bytes)) {}

  [[nodiscard]] int64_t limit() const { return limit_; }
  [[nodiscard]] int64_t used() const { return used_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool HasRoomFor(int64_t bytes) const { return used() + bytes <= limit_; }

 private:
  friend class MemoryCharge;

  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

// One holder's bytes in a pool, which outlives it. They are given back on destruction.
class MemoryCharge {
 public:
  explicit MemoryCharge(MemoryPool& pool) : pool_(pool) {}
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() { Set(0); }

  void Set(int64_t bytes) {
    const int64_t change = bytes - std::exchange(bytes_, bytes);
    if (change != 0) pool_.used_.fetch_add(change, std::memory_order_relaxed);
  }
  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  MemoryPool& pool_;
  int64_t bytes_ = 0;
};

}  // namespace freshet
