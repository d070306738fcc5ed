#include "table/merge_check.h"

#include <cmath>
#include <ranges>

#include "format/decimal.h"

namespace freshet {
namespace {

// What the map and the two strings of a checked row take beside their bytes.
constexpr size_t kCheckedRowOverhead = 160;
// The rest is for the rounding of doubles.
constexpr double kSafeShare = 0.999;

bool CanOverflow(const Field& column) {
  return column.aggregate && Aggregator::For(column).value_or(Aggregator()).can_overflow();
}

double ShareOfRange(const DataType& type, const Value& value) {
  if (value.null) return 0;
  return std::abs(static_cast<double>(Unscaled(type, value))) /
         static_cast<double>(PowerOfTen(type.precision));
}

}  // namespace

// Follows ChangelogWriter, for one part. Where the two differ, it counts too many new rows.
class MergeCheck::PartCheck {
 public:
  PartCheck(MergeCheck& check, const Bucket& bucket, std::shared_ptr<const Table> table,
            RowMerger merger)
      : check_(check),
        outcome_(check.outcomes_[bucket.id()]),
        table_(std::move(table)),
        columns_(table_->format.columns()),
        checked_(std::from_range, columns_ | std::views::transform(CanOverflow)),
        merger_(std::move(merger)),
        old_(columns_.size()),
        new_(columns_.size()) {}

  Status Add(const KvRecord& record, SchemaId schema, bool removes, const KeyEntry* stored) {
    if (removes && merger_.delete_behavior() != DeleteBehavior::kAllow) return {};
    key_ = record.key;
    const auto own = outcome_.rows.find(key_);
    const bool known = own != outcome_.rows.end();
    const bool exists = known ? !own->second.empty() : stored != nullptr;
    std::ranges::fill(old_, Value());
    std::ranges::fill(new_, Value());
    if (exists && known) TRY(Decode(table_->format.schema_id, own->second, old_));
    if (exists && !known)
      TRY(Decode(SchemaOfValue(stored->value()), RowOfValue(stored->value()), old_));
    if (!removes) TRY(Decode(schema, record.row, new_));

    if (!known && std::cmp_greater(check_.charge_.bytes(), check_.max_bytes_ / 2)) {
      // A later write may bring back a key that is deleted.
      if (!exists || removes) ++outcome_.new_rows;
      return Bound();
    }
    if (removes) {
      new_ = old_;
      Remember(exists && record.row.empty() && merger_.Clear(new_));
    } else if (TRY(merger_.Merge(exists ? std::span(old_) : std::span<Value>(), new_))) {
      if (!exists) ++outcome_.new_rows;
      Remember(true);
    }
    return {};
  }

 private:
  Status Decode(SchemaId schema, std::string_view row, std::span<Value> values) const {
    TRY(table_->Decode(schema, row, values));
    for (size_t i = 0; i < values.size(); ++i) {
      if (!checked_[i]) values[i] = {};
    }
    return {};
  }

  // Keeps `new_` as the key's row, or notes that it has none.
  void Remember(bool exists) {
    std::string row;
    if (exists) EncodeRow(table_->format.kv_format, columns_, new_, row);
    const auto bytes = static_cast<int64_t>(key_.size() + row.size() + kCheckedRowOverhead);
    if (outcome_.rows.insert_or_assign(key_, std::move(row)).second)
      check_.charge_.Set(check_.charge_.bytes() + bytes);
  }

  Status Bound() {
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!checked_[i] || new_[i].null) continue;
      const Field& column = columns_[i];
      const double share = ShareOfRange(column.type, old_[i]) + ShareOfRange(column.type, new_[i]);
      if (TRY(Aggregator::For(column)).adds() && check_.RaiseBound(key_, share)) continue;
      return Fail(Errc::kTooLarge,
                  "column '{}': the write has too many keys to make sure that each stays within "
                  "{}; split it",
                  column.name, ToString(column.type));
    }
    return {};
  }

  MergeCheck& check_;
  Outcome& outcome_;
  const std::shared_ptr<const Table> table_;
  const std::span<const Field> columns_;
  const std::vector<bool> checked_;
  RowMerger merger_;
  std::string key_;
  std::vector<Value> old_;
  std::vector<Value> new_;
};

bool MergeCheck::IsNeeded(const TableInfo& table, MergeMode merge) {
  const Schema& schema = table.descriptor.schema;
  if (merge == MergeMode::kVerbatim) return false;
  if (const auto& name = schema.auto_increment_column;
      name && schema.columns[*schema.Find(*name)].type.kind == TypeKind::kInt)
    return true;
  return table.options.merge_engine == MergeEngine::kAggregation &&
         std::ranges::any_of(schema.columns, CanOverflow);
}

bool MergeCheck::RaiseBound(std::string_view key, double share) {
  if (bounds_.empty()) {
    bounds_.resize(max_bytes_ / 2 / sizeof(double) + 1);
    charge_.Set(charge_.bytes() + static_cast<int64_t>(max_bytes_ / 2));
  }
  double& bound = bounds_[boost::hash<std::string_view>()(key) % bounds_.size()];
  bound += share;
  return bound < kSafeShare;
}

Status MergeCheck::Add(Bucket& bucket, std::string_view batch, const WriteMode& mode) {
  const std::shared_ptr<const Table> table = bucket.table();
  if (!IsNeeded(*table->info, mode.merge)) return {};
  KvBatchReader reader = TRY(KvBatchReader::Open(batch));
  std::vector<KvRecord> records;
  std::vector<std::string_view> keys;
  while (!reader.done()) keys.push_back(records.emplace_back(reader.Next()).key);

  PartCheck part(*this, bucket, table, TRY(RowMerger::Make(*table->info, mode)));
  TRY(bucket.VisitLatest(keys, [&](size_t i, const KeyEntry* stored) {
    const bool removes = records[i].row.empty() || (!mode.deletes.empty() && mode.deletes[i] != 0);
    return part.Add(records[i], reader.schema_id, removes, stored);
  }));
  return bucket.ReserveAutoIncrements(outcomes_[bucket.id()].new_rows);
}

}  // namespace freshet
