#include "table/row_merger.h"

#include <algorithm>

namespace freshet {

Result<RowMerger> RowMerger::Make(const TableInfo& table, std::span<const int32_t> targets) {
  constexpr Errc kInvalid = Errc::kInvalidTargetColumns;
  const Schema& schema = table.descriptor.schema;
  const size_t width = schema.columns.size();
  RowMerger merger;
  std::vector<bool> targeted(width, targets.empty());
  for (const int32_t target : targets) {
    if (target < 0 || std::cmp_greater_equal(target, width)) {
      return Fail(kInvalid, "target column {} is not one of the table's {} columns", target, width);
    }
    targeted[target] = true;
  }
  if (schema.auto_increment_column) {
    merger.auto_increment_ = schema.Find(*schema.auto_increment_column);
    if (targeted[*merger.auto_increment_]) {
      return Fail(kInvalid,
                  "the server fills the auto-increment column '{}'; write with target columns that "
                  "leave it out",
                  *schema.auto_increment_column);
    }
  }
  if (!std::ranges::contains(targeted, false)) return merger;

  merger.in_key_.resize(width);
  for (const std::string& name : schema.primary_key) merger.in_key_[*schema.Find(name)] = true;
  for (size_t i = 0; i < width; ++i) {
    const Field& column = schema.columns[i];
    if (merger.in_key_[i] && !targeted[i]) {
      return Fail(kInvalid, "the target columns must contain the primary key column '{}'",
                  column.name);
    }
    if (!merger.in_key_[i] && !column.type.nullable && i != merger.auto_increment_) {
      return Fail(kInvalid,
                  "a partial update needs every column outside the primary key to be nullable, but "
                  "'{}' is NOT NULL",
                  column.name);
    }
  }
  merger.key_only_ = targeted == merger.in_key_;
  merger.targeted_ = std::move(targeted);
  return merger;
}

void RowMerger::Update(std::span<const Value> old, std::span<Value> row) const {
  for (size_t i = 0; i < targeted_.size(); ++i) {
    if (!targeted_[i]) row[i] = old.empty() ? Value{} : old[i];
  }
}

bool RowMerger::Clear(std::span<Value> row) const {
  bool remains = false;
  for (size_t i = 0; i < targeted_.size(); ++i) {
    if (!targeted_[i]) {
      remains = remains || !row[i].null;
    } else if (!in_key_[i]) {
      row[i] = {};
    }
  }
  return remains;
}

}  // namespace freshet
