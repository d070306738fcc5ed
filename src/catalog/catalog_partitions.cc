// The catalog's partitions: making, dropping and expiring them.

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "catalog/catalog.h"
#include "catalog/catalog_keys.h"
#include "catalog/validation.h"
#include "format/partition_name.h"

namespace freshet {
namespace {

using namespace catalog_keys;

// A partition that is made for late rows has this long to get them, before it expires again.
constexpr std::chrono::minutes kLateRowsGrace(1);
// If the node that has closed a partition dies, writes go on after this time.
constexpr std::chrono::seconds kLongestClosure(30);

// The spec's values in the order of the partition key, with none for a column that it leaves out.
Result<std::vector<std::optional<std::string>>> Arrange(const TableInfo& table,
                                                        const PartitionSpec& spec) {
  const std::vector<std::string>& key = table.descriptor.partition_key;
  std::vector<std::optional<std::string>> values(key.size());
  for (const auto& [column, value] : spec) {
    const size_t position = std::ranges::find(key, column) - key.begin();
    if (position == key.size() || values[position]) {
      return Fail(Errc::kInvalidPartition,
                  "'{}' is repeated or is not in the partition key of {}, which is ({})", column,
                  table.path, fmt::join(key, ", "));
    }
    values[position] = value;
  }
  return values;
}

Result<PartitionInfo> Describe(const TableInfo& table, const PartitionSpec& spec) {
  PartitionInfo partition{.table = table.id};
  const auto values = TRY(Arrange(table, spec));
  for (const auto& [column, value] : std::views::zip(table.descriptor.partition_key, values)) {
    if (!value) {
      return Fail(Errc::kInvalidPartition, "a partition of {} needs a value for '{}'", table.path,
                  column);
    }
    TRY(CheckName("partition value", *value, Errc::kInvalidPartition));
    partition.values.push_back(*value);
  }
  partition.name = fmt::to_string(fmt::join(partition.values, "$"));
  return partition;
}

// Java before 19 prints a few floats with a needless digit, which would give a value two
// partitions.
Status CheckFloatSpellings(const TableInfo& table, const PartitionInfo& partition) {
  const Schema& schema = table.descriptor.schema;
  std::string space;
  for (const auto& [name, text] :
       std::views::zip(table.descriptor.partition_key, partition.values)) {
    const DataType& type = schema.columns[*schema.Find(name)].type;
    if (type.kind == TypeKind::kFloat || type.kind == TypeKind::kDouble)
      TRY(ParsePartitionText(type, text, space));
  }
  return {};
}

std::unexpected<Error> NoSuchPartition(const TablePath& path, std::string_view name) {
  return Fail(Errc::kPartitionMissing, "partition '{}' of table {} does not exist", name, path);
}

std::unexpected<Error> NotPartitioned(const TablePath& path) {
  return Fail(Errc::kNotPartitioned, "table {} is not a partitioned table", path);
}

// Whether a partition is past the retention of automatic partitions, which starts at `oldest`.
bool IsOverdue(const TableInfo& table, const PartitionInfo& partition, std::string_view oldest) {
  const AutoPartition& by_time = table.options.auto_partition;
  return by_time.enabled &&
         by_time.HasExpired(partition.values[by_time.Position(table.descriptor)], oldest);
}

}  // namespace

Result<const Catalog::Table*> Catalog::FindPartitioned(TableId id) const {
  const Table* table = TRY(FindTable(id));
  if (!table->info->partitioned()) return NotPartitioned(table->info->path);
  return table;
}

Result<const PartitionInfo*> Catalog::FindPartition(PartitionId id) const {
  if (const auto found = partitions_.find(id); found != partitions_.end()) return &found->second;
  return Fail(Errc::kPartitionMissing, "the partition with id {} does not exist", id);
}

void Catalog::ListRemovals(const Table& table, const PartitionInfo& partition, Changes& changes) {
  changes.push_back({Key(kPartitions, partition.id)});
  if (!table.info->generations.contains(partition.name)) return;
  // A partition that is made again under this name starts with a first generation.
  TableInfo info = *table.info;
  info.generations.erase(partition.name);
  changes.emplace_back(Key(kTables, info.id), Encode(info));
}

size_t Catalog::CountPartitions(const Table& table) const {
  const TableInfo& info = *table.info;
  if (!info.keeps_expired_partitions()) return table.partitions.size();
  // Such a table keeps its expired partitions, which must not stand in the way of new ones.
  const std::string oldest = info.options.auto_partition.Oldest(clock_.Now());
  return std::ranges::count_if(table.partitions | std::views::values,
                               [&](PartitionId id) REQUIRES_SHARED(mutex_) {
                                 return !IsOverdue(info, partitions_.at(id), oldest);
                               });
}

Result<size_t> Catalog::CountPartitions(TableId table) const {
  const ReadLock lock(mutex_);
  return CountPartitions(*TRY(FindTable(table)));
}

Status Catalog::CheckNewPartition(const Table& table, const PartitionInfo& partition) const {
  const TableInfo& info = *table.info;
  // A write could not be merged with the row that its key has in the lake.
  if (info.keyed() && table.departed.expired.contains(partition.name)) {
    return Fail(Errc::kInvalidPartition,
                "partition '{}' of table {} has expired, and is read-only as only the lake has its "
                "keys; to change it, copy its rows to another table, drop the partition, and "
                "insert them again with '{}' off",
                partition.name, info.path, kFreezeProperty);
  }
  const AutoPartition& by_time = info.options.auto_partition;
  if (by_time.enabled) {
    TRY(by_time.CheckValue(partition.values[by_time.Position(info.descriptor)], clock_.Now(),
                           info.takes_late_rows()));
  }
  if (std::cmp_greater_equal(CountPartitions(table), settings_.max_partition_count)) {
    return Fail(Errc::kTooManyPartitions, "table {} has reached max.partition.num, which is {}",
                info.path, settings_.max_partition_count);
  }
  return {};
}

Status Catalog::CreatePartition(const TablePath& path, const PartitionSpec& spec,
                                IfExists if_exists) {
  return CreatePartition(TRY(GetTable(path))->id, spec, if_exists);
}

Status Catalog::CreatePartition(TableId id, const PartitionSpec& spec, IfExists if_exists) {
  // A partition whose time has not ended was never expired, and must not wait for the lake.
  const auto info = TRY(GetTable(id));
  const AutoPartition& by_time = info->options.auto_partition;
  const bool current =
      by_time.enabled &&
      !by_time.HasEnded(TRY(Describe(*info, spec)).values[by_time.Position(info->descriptor)],
                        clock_.Now());
  if (!current) TRY(ListExpiredPartitions(id));
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    const Table* table = TRY(FindPartitioned(id));
    PartitionInfo partition = TRY(Describe(*table->info, spec));
    if (table->partitions.contains(partition.name)) {
      if (if_exists == IfExists::kIgnore) return {};
      return Fail(Errc::kPartitionExists, "partition '{}' of table {} already exists",
                  partition.name, table->info->path);
    }
    TRY(CheckFloatSpellings(*table->info, partition));
    TRY(CheckNewPartition(*table, partition));
    partition.id = PartitionId{next_id_};
    changes = {{Key(kPartitions, partition.id), Encode(partition)},
               {kNextIdKey, fmt::to_string(next_id_ + 1)}};
    return {};
  });
}

Status Catalog::DropPartition(const TablePath& path, const PartitionSpec& spec,
                              IfMissing if_missing) {
  const TableId id = TRY(GetTable(path))->id;
  TRY(ListExpiredPartitions(id));
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    const Table& table = *TRY(FindPartitioned(id));
    PartitionInfo partition = TRY(Describe(*table.info, spec));
    if (const auto live = table.partitions.find(partition.name); live != table.partitions.end()) {
      changes = {{Key(kClosedPartitions, live->second)}};
      ListRemovals(table, partitions_.at(live->second), changes);
    } else if (!table.departed.expired.contains(partition.name)) {
      return if_missing == IfMissing::kFail ? NoSuchPartition(path, partition.name) : Status();
    }
    if (table.info->options.tiering.id.empty()) return {};
    partition.id = PartitionId{next_id_};
    changes.emplace_back(kNextIdKey, fmt::to_string(next_id_ + 1));
    table.departed.Drop(partition, changes);
    return {};
  });
}

Result<PartitionInfo> Catalog::GetPartition(const TablePath& path, const std::string& name) const {
  return GetPartition(TRY(GetTable(path))->id, name);
}

Result<PartitionInfo> Catalog::GetPartition(TableId id, const std::string& name) const {
  const ReadLock lock(mutex_);
  const Table* table = TRY(FindTable(id));
  const auto found = table->partitions.find(name);
  if (found == table->partitions.end()) return NoSuchPartition(table->info->path, name);
  return partitions_.at(found->second);
}

Result<PartitionInfo> Catalog::GetPartition(PartitionId id) const {
  const ReadLock lock(mutex_);
  return *TRY(FindPartition(id));
}

Result<std::vector<PartitionInfo>> Catalog::ListPartitions(const TableInfo& table,
                                                           const PartitionSpec& partial) const {
  if (!table.partitioned()) return NotPartitioned(table.path);
  const auto wanted = TRY(Arrange(table, partial));
  const auto fits = [](const auto& want, const std::string& value) {
    return !want || want == value;
  };
  std::vector<PartitionInfo> matches;
  const ReadLock lock(mutex_);
  const auto found = tables_.find(table.id);
  if (found == tables_.end()) return matches;
  for (const auto& [name, id] : found->second.partitions) {
    const PartitionInfo& partition = partitions_.at(id);
    if (std::ranges::equal(wanted, partition.values, fits)) matches.push_back(partition);
  }
  return matches;
}

Status Catalog::CheckOpen(PartitionId id) const {
  if (!any_closed_) return {};
  const ReadLock lock(mutex_);
  const auto closed = closed_.find(id);
  if (closed == closed_.end() || clock_.Now() - closed->second > kLongestClosure) return {};
  return Fail(Errc::kBusy, "the partition with id {} is expiring", id);
}

Status Catalog::CheckKept(PartitionId id, Millis grace) const {
  const ReadLock lock(mutex_);
  if (!partitions_.contains(id))
    return Fail(Errc::kPartitionMissing, "the partition with id {} has just been removed", id);
  const auto closed = closed_.find(id);
  if (closed == closed_.end()) return {};
  const Millis age = clock_.Now() - closed->second;
  if (age < grace || age > kLongestClosure) return {};
  return Fail(Errc::kBusy, "the partition with id {} is expiring, and may not keep the write", id);
}

Status Catalog::ExpirePartition(const TableInfo& table, const PartitionInfo& partition,
                                std::optional<int64_t> tiered_rows) {
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    const auto closed = closed_.find(partition.id);
    if (closed != closed_.end()) changes.push_back({Key(kClosedPartitions, partition.id)});
    const bool may_have_writes =
        table.options.tiering.enabled &&
        (closed == closed_.end() || clock_.Now() - closed->second > kLongestClosure / 2);
    if (!tiered_rows || may_have_writes || !partitions_.contains(partition.id)) return {};
    const Table& current = *TRY(FindTable(table.id));
    if (current.info->options.tiering.id != table.options.tiering.id) return {};
    ListRemovals(current, partition, changes);
    current.departed.Expire(partition, *tiered_rows, changes);
    return {};
  });
}

Status Catalog::RollPartitions(const TableInfo& table,
                               const std::function<std::optional<int64_t>(PartitionId)>& release,
                               const std::function<Status()>& drain) {
  const Status expired = ExpirePartitions(table, release, drain);
  for (const std::string& value : table.options.auto_partition.Upcoming(clock_.Now())) {
    if (GetPartition(table.id, value)) continue;
    TRY(CreatePartition(table.id, {{table.descriptor.partition_key.front(), value}},
                        IfExists::kIgnore));
  }
  return expired;
}

Status Catalog::ExpirePartitions(const TableInfo& table,
                                 const std::function<std::optional<int64_t>(PartitionId)>& release,
                                 const std::function<Status()>& drain) {
  TRY(ListExpiredPartitions(table.id));
  const AutoPartition& by_time = table.options.auto_partition;
  const std::string oldest = by_time.Oldest(clock_.Now());
  const auto awaits_rows = [&](PartitionId id) {
    const ReadLock lock(mutex_);
    const Result<const Table*> current = FindTable(table.id);
    return current && (*current)->late.contains(id) &&
           clock_.Now() - (*current)->late.at(id) < kLateRowsGrace;
  };
  std::vector<PartitionInfo> expiring = TRY(ListPartitions(table, {}));
  std::erase_if(expiring, [&](const PartitionInfo& partition) {
    // One that a crash has left closed must be opened or removed.
    if (!CheckOpen(partition.id)) return false;
    if (!IsOverdue(table, partition, oldest)) return true;
    const std::optional<int64_t> tiered_rows = release(partition.id);
    return !tiered_rows || (*tiered_rows == 0 && awaits_rows(partition.id));
  });
  bool drained = true;
  if (table.options.tiering.enabled && !expiring.empty()) {
    Changes closures;
    for (const PartitionInfo& partition : expiring)
      closures.emplace_back(Key(kClosedPartitions, partition.id),
                            fmt::to_string(clock_.Now().time_since_epoch().count()));
    TRY(store_.Commit(closures));
    drained = drain().has_value();
  }
  for (const PartitionInfo& partition : expiring) {
    const bool goes = drained && IsOverdue(table, partition, oldest);
    TRY(ExpirePartition(table, partition, goes ? release(partition.id) : std::nullopt));
  }
  return {};
}

DepartedPartitions Catalog::DepartedOf(TableId table) const {
  const ReadLock lock(mutex_);
  const auto found = tables_.find(table);
  return found == tables_.end() ? DepartedPartitions() : found->second.departed;
}

std::optional<PartitionId> Catalog::LastDrop(TableId table) const {
  const ReadLock lock(mutex_);
  const auto found = tables_.find(table);
  if (found == tables_.end()) return std::nullopt;
  std::optional<PartitionId> last;
  for (const auto& [name, drop] : found->second.departed.dropped)
    last = std::max(last.value_or(PartitionId{}), drop.partition.id);
  return last;
}

Status Catalog::ForgetDrops(TableId table, PartitionId last) {
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    TRY(FindTable(table))->departed.ForgetDrops(last, changes);
    return {};
  });
}

Status Catalog::AddExpiredPartitions(TableId table,
                                     const std::map<std::vector<std::string>, Offset>& ends) {
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    const Table& current = *TRY(FindTable(table));
    const DepartedPartitions& departed = current.departed;
    for (const auto& [values, end] : ends) {
      const std::string name = fmt::to_string(fmt::join(values, "$"));
      if (!current.partitions.contains(name) && !departed.expired.contains(name) &&
          !departed.dropped.contains(name))
        departed.Expire({PartitionId{}, table, name, values}, end - Offset{}, changes);
    }
    return {};
  });
}

void Catalog::Add(PartitionInfo partition) {
  const PartitionId id = partition.id;
  Table& table = tables_.at(partition.table);
  table.partitions[partition.name] = id;
  const TableInfo& info = *table.info;
  if (info.takes_late_rows() &&
      IsOverdue(info, partition, info.options.auto_partition.Oldest(clock_.Now())))
    table.late.try_emplace(id, clock_.Now());
  partitions_[id] = std::move(partition);
}

void Catalog::Remove(PartitionId id) {
  const auto gone = partitions_.extract(id);
  if (!gone) return;
  Table& table = tables_.at(gone.mapped().table);
  table.partitions.erase(gone.mapped().name);
  table.late.erase(id);
}

}  // namespace freshet
