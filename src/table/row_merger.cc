#include "table/row_merger.h"

#include <algorithm>

namespace freshet {
namespace {

constexpr Errc kInvalid = Errc::kInvalidTargetColumns;

}  // namespace

Result<RowMerger> RowMerger::Make(const TableInfo& table, const WriteMode& mode) {
  const Schema& schema = table.descriptor.schema;
  const size_t width = schema.columns.size();
  RowMerger merger;
  merger.columns_ = schema.columns;
  merger.in_key_.resize(width);
  for (const std::string& name : schema.primary_key) merger.in_key_[*schema.Find(name)] = true;
  if (schema.auto_increment_column && mode.merge != MergeMode::kVerbatim)
    merger.auto_increment_ = schema.Find(*schema.auto_increment_column);

  std::vector<bool> targeted(width, mode.targets.empty());
  for (const int32_t target : mode.targets) {
    if (target < 0 || std::cmp_greater_equal(target, width)) {
      return Fail(kInvalid, "target column {} is not one of the table's {} columns", target, width);
    }
    targeted[target] = true;
  }
  TRY(merger.Target(schema, mode.merge == MergeMode::kKeyOnly ? merger.in_key_ : targeted));

  if (mode.merge == MergeMode::kEngine) {
    merger.engine_ = table.options.merge_engine;
    merger.delete_behavior_ = table.options.delete_behavior;
    if (const auto column = schema.Find(table.options.sequence_column); column && targeted[*column])
      merger.sequence_ = column;
  }
  const bool whole_rows =
      merger.engine_ == MergeEngine::kFirstRow || merger.engine_ == MergeEngine::kVersioned;
  // Leaving out only the auto-increment column is no partial update.
  if (whole_rows && std::ranges::count(targeted, false) > (merger.auto_increment_ ? 1 : 0)) {
    return Fail(kInvalid, "the merge engine of table {} takes no partial updates", table.path);
  }
  if (merger.engine_ == MergeEngine::kVersioned)
    merger.version_column_ = *schema.Find(table.options.version_column);
  if (merger.engine_ == MergeEngine::kAggregation) {
    for (const Field& column : schema.columns)
      merger.aggregators_.push_back(TRY(Aggregator::For(column)));
    merger.spaces_.resize(width);
  }
  // Such a write has nothing to change in a row that exists.
  if (mode.merge == MergeMode::kKeyOnly || merger.targeted_ == merger.in_key_)
    merger.engine_ = MergeEngine::kFirstRow;
  return merger;
}

Status RowMerger::Target(const Schema& schema, std::vector<bool> targeted) {
  if (auto_increment_ && targeted[*auto_increment_]) {
    return Fail(kInvalid,
                "the server fills the auto-increment column '{}'; write with target columns that "
                "leave it out",
                *schema.auto_increment_column);
  }
  if (!std::ranges::contains(targeted, false)) return {};
  for (size_t i = 0; i < targeted.size(); ++i) {
    const Field& column = schema.columns[i];
    if (in_key_[i] && !targeted[i]) {
      return Fail(kInvalid, "the target columns must contain the primary key column '{}'",
                  column.name);
    }
    if (!in_key_[i] && !column.type.nullable && i != auto_increment_) {
      return Fail(kInvalid,
                  "a partial update needs every column outside the primary key to be nullable, but "
                  "'{}' is NOT NULL",
                  column.name);
    }
  }
  targeted_ = std::move(targeted);
  return {};
}

Result<bool> RowMerger::Merge(std::span<const Value> old, std::span<Value> row) {
  if (!old.empty() && engine_ == MergeEngine::kFirstRow) return false;
  if (const size_t i = version_column_;
      !old.empty() && engine_ == MergeEngine::kVersioned && !old[i].null) {
    if (row[i].null || std::is_lt(CompareValues(columns_[i].type, row[i], old[i]))) return false;
  }
  for (size_t i = 0; i < row.size(); ++i) {
    const Value held = old.empty() ? Value{} : old[i];
    if (!targeted_.empty() && !targeted_[i]) {
      row[i] = held;
    } else if (!aggregators_.empty() && !in_key_[i]) {
      row[i] = TRY(aggregators_[i].Combine(held, row[i], spaces_[i]));
    }
  }
  return true;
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
