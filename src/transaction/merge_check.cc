#include "transaction/merge_check.h"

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

bool HasOverflows(const TableInfo& table) {
  return table.options.merge_engine == MergeEngine::kAggregation &&
         std::ranges::any_of(table.descriptor.schema.columns, CanOverflow);
}

bool HasIntIds(const TableInfo& table) {
  const Schema& schema = table.descriptor.schema;
  return schema.auto_increment_column &&
         schema.columns[*schema.Find(*schema.auto_increment_column)].type.kind == TypeKind::kInt;
}

// Whether that many new rows, over that many buckets, could come near the last INT.
bool MayRunOut(const Storage& storage, const TableInfo& table, uint64_t rows, size_t buckets) {
  // For what other writers take meanwhile.
  constexpr uint64_t kSpareIds = 1 << 28;
  const auto next = static_cast<uint64_t>(storage.catalog->NextAutoIncrement(table.id).value_or(0));
  return next + rows + buckets * table.options.auto_increment_cache_size + kSpareIds > INT32_MAX;
}

// Shares add up as the values are summed, or as they are multiplied if they are of a product.
double ShareOfRange(const DataType& type, const Value& value, bool of_sum) {
  if (value.null) return 0;
  const double digits = std::abs(static_cast<double>(Unscaled(type, value)));
  if (of_sum) return digits / static_cast<double>(PowerOfTen(type.precision));
  // A product is rounded, perhaps up. A factor of 1 or less makes it no larger.
  const auto one = static_cast<double>(PowerOfTen(type.scale));
  return digits <= one ? 0 : std::log10((digits + 1) / one) / (type.precision - type.scale);
}

}  // namespace

// Follows ChangelogWriter, for one part. Where the two differ, it counts too many new rows.
class MergeCheck::PartCheck {
 public:
  PartCheck(MergeCheck& check, Bucket& bucket, MergeMode merge, std::shared_ptr<const Table> table,
            RowMerger merger)
      : check_(check),
        outcome_(check.outcomes_[&bucket]),
        merges_(merge == MergeMode::kEngine),
        table_(std::move(table)),
        columns_(table_->format.columns()),
        checked_(std::from_range, columns_ | std::views::transform(CanOverflow)),
        merger_(std::move(merger)),
        old_(columns_.size()),
        new_(columns_.size()) {}

  Status Add(const WriteBatch::Write& record, SchemaId schema, const KeyEntry* stored) {
    const bool removes = record.removes;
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
      if (removes) {
        outcome_.has_unnoted_deletes = true;
      } else if (!exists || outcome_.has_unnoted_deletes) {
        // A stored row may be one that an earlier write has deleted.
        CountNewRow();
      }
      return RaiseBounds();
    }
    if (removes) {
      new_ = old_;
      Remember(exists && record.row.empty() && merger_.Clear(new_));
    } else if (TRY(merger_.Merge(exists ? std::span(old_) : std::span<Value>(), new_))) {
      if (!exists) CountNewRow();
      Remember(true);
    }
    return {};
  }

 private:
  [[nodiscard]] Status Decode(SchemaId schema, std::string_view row,
                              std::span<Value> values) const {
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

  void CountNewRow() {
    ++outcome_.new_rows;
    ++check_.new_rows_;
  }

  Status RaiseBounds() {
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!checked_[i] || new_[i].null) continue;
      const Field& column = columns_[i];
      const bool adds = TRY(Aggregator::For(column)).adds();
      const double share = ShareOfRange(column.type, new_[i], adds);
      Bound& bound = check_.BoundOf(key_);
      bound.start =
          std::max(bound.start, merges_ ? ShareOfRange(column.type, old_[i], adds) : share);
      if (!merges_) continue;
      bound.growth += share;
      if (bound.start + bound.growth < kSafeShare) continue;
      return Fail(Errc::kTooLarge,
                  "column '{}': the write has too many keys to make sure that each stays within "
                  "{}; split it",
                  column.name, ToString(column.type));
    }
    return {};
  }

  MergeCheck& check_;
  Outcome& outcome_;
  const bool merges_;
  const std::shared_ptr<const Table> table_;
  const std::span<const Field> columns_;
  const std::vector<bool> checked_;
  RowMerger merger_;
  std::string key_;
  std::vector<Value> old_;
  std::vector<Value> new_;
};

bool MergeCheck::IsNeeded(const Storage& storage, const TableInfo& table, MergeMode merge,
                          uint64_t bytes, size_t buckets) {
  // Its change type and its key are never compressed.
  constexpr uint64_t kLeastRecordBytes = 2;
  if (merge == MergeMode::kVerbatim) return false;
  return HasOverflows(table) ||
         (HasIntIds(table) && MayRunOut(storage, table, bytes / kLeastRecordBytes, buckets));
}

MergeCheck::Bound& MergeCheck::BoundOf(std::string_view key) {
  if (bounds_.empty()) {
    bounds_.resize(max_bytes_ / 2 / sizeof(Bound) + 1);
    charge_.Set(charge_.bytes() + static_cast<int64_t>(max_bytes_ / 2));
  }
  return bounds_[boost::hash<std::string_view>()(key) % bounds_.size()];
}

// The count of new rows may be far too high, and what is reserved is lost at a restart.
Status MergeCheck::ReserveIfFew(const TableInfo& table) {
  // Each of the other servers may be checking as much.
  const auto servers = static_cast<uint64_t>(storage_.shared->CountServers());
  if (!HasIntIds(table) ||
      !MayRunOut(storage_, table, servers * new_rows_, servers * outcomes_.size()))
    return {};
  for (const auto& [bucket, outcome] : outcomes_) {
    if (bucket->id().table == table.id)
      TRY(bucket->writer().ReserveAutoIncrements(outcome.new_rows));
  }
  return {};
}

Status MergeCheck::Add(Bucket& bucket, const WriteBatch& batch, const WriteMode& mode) {
  const std::shared_ptr<const Table> table = bucket.table();
  const TableInfo& info = *table->info;
  if (mode.merge == MergeMode::kVerbatim || (!HasOverflows(info) && !HasIntIds(info))) return {};
  const std::vector<int32_t> targets = TRY(table->MapPositions(batch.schema_id(), mode.targets));
  PartCheck part(*this, bucket, mode.merge, table,
                 TRY(RowMerger::Make(info, {targets, mode.merge})));
  TRY(bucket.writer().VisitLatest(batch.keys(), [&](size_t i, const KeyEntry* stored) {
    return part.Add(batch[i], batch.schema_id(), stored);
  }));
  return ReserveIfFew(info);
}

}  // namespace freshet
