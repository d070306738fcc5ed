#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <utility>

namespace freshet {

// Tables and partitions draw their ids from one counter, and an id is never used again.
enum class TableId : int64_t {};
enum class PartitionId : int64_t {};

// A row's place in its bucket's log.
enum class Offset : int64_t {};

constexpr Offset operator+(Offset offset, int64_t rows) {
  return Offset{std::to_underlying(offset) + rows};
}
constexpr int64_t operator-(Offset later, Offset earlier) {
  return std::to_underlying(later) - std::to_underlying(earlier);
}

constexpr int64_t format_as(TableId id) { return std::to_underlying(id); }
constexpr int64_t format_as(PartitionId id) { return std::to_underlying(id); }
constexpr int64_t format_as(Offset offset) { return std::to_underlying(offset); }

using SchemaId = int16_t;

struct BucketId {
  TableId table{};
  std::optional<PartitionId> partition;
  int32_t index = 0;

  auto operator<=>(const BucketId&) const = default;
};

}  // namespace freshet
