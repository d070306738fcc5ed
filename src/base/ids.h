#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <utility>

namespace freshet {

// Tables, partitions and generations draw their ids from one counter, and an id is never used
// again.
enum class TableId : int64_t {};
enum class PartitionId : int64_t {};
// The first generation of each partition or table has no id of its own, and is 0.
enum class GenerationId : int64_t {};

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

// The offsets from `begin` up to, but without, `end`.
struct OffsetRange {
  Offset begin{};
  Offset end{};

  bool operator==(const OffsetRange&) const = default;
};

// A bucket as storage names it. The owner is its generation. For a first generation it is the
// partition, or the table if that has none.
struct StorageId {
  int64_t owner = 0;
  int32_t bucket = 0;

  auto operator<=>(const StorageId&) const = default;
};

struct BucketId {
  [[nodiscard]] StorageId storage() const {
    if (generation != GenerationId{}) return {std::to_underlying(generation), index};
    return {partition ? std::to_underlying(*partition) : std::to_underlying(table), index};
  }

  TableId table{};
  std::optional<PartitionId> partition;
  int32_t index = 0;
  GenerationId generation{};

  auto operator<=>(const BucketId&) const = default;
};

}  // namespace freshet
