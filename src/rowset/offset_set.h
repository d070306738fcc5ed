#pragma once

#include <roaring/roaring64map.hh>
#include <string>

#include "base/bytes.h"
#include "base/ids.h"

namespace freshet {

// Offsets of one log, as a compressed bitmap.
class OffsetSet {
 public:
  void Add(Offset offset) { bits_.add(Bit(offset)); }
  void Add(OffsetRange range) { bits_.addRange(Bit(range.begin), Bit(range.end)); }
  void Add(const OffsetSet& other) { bits_ |= other.bits_; }
  void Remove(const OffsetSet& other) { bits_ -= other.bits_; }

  [[nodiscard]] bool Has(Offset offset) const { return bits_.contains(Bit(offset)); }
  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(bits_.cardinality()); }
  [[nodiscard]] bool empty() const { return bits_.isEmpty(); }
  [[nodiscard]] OffsetSet Within(OffsetRange range) const {
    OffsetSet within;
    if (empty()) return within;
    within.Add(range);
    within.bits_ &= bits_;
    return within;
  }
  void ForEach(const auto& visit) const {
    for (const uint64_t bit : bits_) visit(Offset{static_cast<int64_t>(bit)});
  }
  bool operator==(const OffsetSet&) const = default;

  // Roaring's portable format for 64 bits. Decode() throws on other bytes.
  [[nodiscard]] std::string Encode() {
    bits_.runOptimize();
    std::string bytes(bits_.getSizeInBytes(), '\0');
    bits_.write(bytes.data());
    return bytes;
  }
  void Decode(std::string_view bytes) {
    bits_ = roaring::Roaring64Map::readSafe(bytes.begin(), bytes.size());
  }

 private:
  static uint64_t Bit(Offset offset) { return std::to_underlying(offset); }

  roaring::Roaring64Map bits_;
};

// Asks a set about many offsets of one range in no order, which a plain bitmap answers much sooner.
// It borrows the set.
class OffsetFilter {
 public:
  OffsetFilter(const OffsetSet& set, OffsetRange range, int64_t questions)
      : set_(set), begin_(range.begin) {
    constexpr int64_t kMaxBitsEach = 32;
    if (range.end - range.begin > questions * kMaxBitsEach) return;
    dense_.resize(range.end - range.begin);
    set.Within(range).ForEach([&](Offset offset) { dense_[offset - begin_] = true; });
  }

  [[nodiscard]] bool Has(Offset offset) const {
    const size_t bit = offset - begin_;
    return bit < dense_.size() ? dense_[bit] : set_.Has(offset);
  }

 private:
  const OffsetSet& set_;
  Offset begin_;
  std::vector<bool> dense_;
};

}  // namespace freshet
