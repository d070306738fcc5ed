#include "catalog/departed_partitions.h"

#include <charconv>
#include <ranges>

#include "catalog/stored_value.h"

namespace freshet {
namespace {

constexpr uint32_t kDepartedVersion = 2;
constexpr std::string_view kExpiredKeys = "catalog/expired/";
constexpr std::string_view kDroppedKeys = "catalog/dropped/";

std::string DepartedKey(std::string_view kind, const PartitionInfo& partition) {
  return fmt::format("{}{}/{}", kind, partition.table, partition.name);
}

MetaStore::Change PutDeparted(std::string_view kind, const DepartedPartitions::Entry& entry) {
  std::string value = NewValue(kDepartedVersion);
  Put<Offset>(value, entry.offsets.begin);
  Put<Offset>(value, entry.offsets.end);
  PutSized(value, Encode(entry.partition));
  return {DepartedKey(kind, entry.partition), std::move(value)};
}

}  // namespace

Offset DepartedPartitions::LakeBase(const PartitionInfo& partition) const {
  const auto found = expired.find(partition.name);
  if (found == expired.end()) return {};
  const auto& [last, offsets] = found->second;
  return last.id == partition.id ? offsets.begin : offsets.end;
}

void DepartedPartitions::Expire(const PartitionInfo& partition, int64_t rows,
                                std::vector<MetaStore::Change>& changes) const {
  if (rows == 0) return;
  const auto earlier = expired.find(partition.name);
  const Offset base = earlier == expired.end() ? Offset{} : earlier->second.offsets.end;
  changes.push_back(PutDeparted(kExpiredKeys, {partition, {base, base + rows}}));
}

void DepartedPartitions::Drop(const PartitionInfo& partition,
                              std::vector<MetaStore::Change>& changes) const {
  if (expired.contains(partition.name)) changes.push_back({DepartedKey(kExpiredKeys, partition)});
  changes.push_back(PutDeparted(kDroppedKeys, {partition}));
}

void DepartedPartitions::ForgetDrops(PartitionId last,
                                     std::vector<MetaStore::Change>& changes) const {
  for (const Entry& entry : dropped | std::views::values) {
    if (entry.partition.id <= last) changes.push_back({DepartedKey(kDroppedKeys, entry.partition)});
  }
}

void DepartedPartitions::ForgetAll(std::vector<MetaStore::Change>& changes) const {
  ForgetDrops(PartitionId{INT64_MAX}, changes);
  for (const Entry& entry : expired | std::views::values)
    changes.push_back({DepartedKey(kExpiredKeys, entry.partition)});
}

std::optional<TableId> DepartedPartitions::TableOfKey(std::string_view key) {
  for (const std::string_view kind : {kExpiredKeys, kDroppedKeys}) {
    if (!key.starts_with(kind)) continue;
    int64_t table = 0;
    std::from_chars(key.begin() + kind.size(), key.end(), table);
    return TableId{table};
  }
  return std::nullopt;
}

Status DepartedPartitions::Absorb(const MetaStore::Change& change) {
  auto& entries = change.key.starts_with(kExpiredKeys) ? expired : dropped;
  const std::string name = change.key.substr(change.key.rfind('/') + 1);
  if (!change.value) {
    entries.erase(name);
    return {};
  }
  OffsetRange offsets;
  std::string_view partition;
  TRY(ReadValue("the entry of an expired or dropped partition", kDepartedVersion, *change.value,
                [&](ByteReader& in) {
                  offsets = {in.Get<Offset>(), in.Get<Offset>()};
                  partition = in.Sized();
                }));
  entries.insert_or_assign(name, Entry{TRY(DecodePartition(partition)), offsets});
  return {};
}

}  // namespace freshet
