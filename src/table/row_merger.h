#pragma once

#include <span>
#include <string>
#include <vector>

#include "catalog/entries.h"
#include "format/aggregation.h"

namespace freshet {

enum class MergeMode : uint8_t {
  kEngine,     // As the table's merge engine says.
  kOverwrite,  // As if it had none, and allowed deletes. Flink undoes its writes so.
  kKeyOnly,    // Only the key's columns, and only where there is no row.
  kVerbatim,   // As kOverwrite, and an auto-increment column takes the value that it is given.
};

struct WriteMode {
  std::span<const int32_t> targets;  // The positions of the columns to write; none means all.
  MergeMode merge = MergeMode::kEngine;
};

// Whether a write with the sequence `next` comes before one with `held`. Null is the earliest.
inline bool IsEarlierSequence(const Value& next, const Value& held) {
  return !held.null &&
         (next.null || std::tie(next.number, next.nanos) < std::tie(held.number, held.nanos));
}

// How the writes of one batch combine with the rows that are there. It borrows the table.
class RowMerger {
 public:
  static Result<RowMerger> Make(const TableInfo& table, const WriteMode& mode);

  // Whether every row is stored just as it is sent.
  [[nodiscard]] bool plain() const { return targeted_.empty() && engine_ == MergeEngine::kNone; }
  [[nodiscard]] std::optional<size_t> auto_increment_column() const { return auto_increment_; }
  // The column that orders these writes, if they have it.
  [[nodiscard]] std::optional<size_t> sequence_column() const { return sequence_; }
  [[nodiscard]] DeleteBehavior delete_behavior() const { return delete_behavior_; }

  // Makes `row` what is to be stored, or returns false to keep `old`, which is empty if there is
  // none. `row` may then borrow from `old`, and from this until the next call.
  Result<bool> Merge(std::span<const Value> old, std::span<Value> row);
  // Nulls the targeted columns outside the key. False if the whole row goes instead.
  [[nodiscard]] bool Clear(std::span<Value> row) const;

 private:
  Status Target(const Schema& schema, std::vector<bool> targeted);

  std::span<const Field> columns_;
  MergeEngine engine_ = MergeEngine::kNone;
  DeleteBehavior delete_behavior_ = DeleteBehavior::kAllow;
  std::vector<bool> targeted_;  // Empty if all are.
  std::vector<bool> in_key_;
  std::optional<size_t> auto_increment_;
  std::optional<size_t> sequence_;
  size_t version_column_ = 0;
  std::vector<Aggregator> aggregators_;
  std::vector<std::string> spaces_;
};

}  // namespace freshet
