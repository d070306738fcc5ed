#pragma once

#include <span>
#include <vector>

#include "catalog/entries.h"
#include "format/value.h"

namespace freshet {

// How the writes of one request combine with the rows that are there. It borrows the table.
class RowMerger {
 public:
  // `targets` are the positions of the columns to write; none means all.
  static Result<RowMerger> Make(const TableInfo& table, std::span<const int32_t> targets);

  [[nodiscard]] bool partial() const { return !targeted_.empty(); }
  // Whether a write to an existing row can change nothing.
  [[nodiscard]] bool key_only() const { return key_only_; }
  [[nodiscard]] std::optional<size_t> auto_increment_column() const { return auto_increment_; }

  // Gives the untargeted columns of `row` their old values, or null if `old` is empty.
  void Update(std::span<const Value> old, std::span<Value> row) const;
  // Nulls the targeted columns outside the key. False if the whole row goes instead.
  [[nodiscard]] bool Clear(std::span<Value> row) const;

 private:
  std::vector<bool> targeted_;  // Empty if all are.
  std::vector<bool> in_key_;
  bool key_only_ = false;
  std::optional<size_t> auto_increment_;
};

}  // namespace freshet
