// The catalog's generations: which buckets a partition or table has now, and swapping in others.

#include <ranges>

#include "catalog/catalog.h"
#include "catalog/catalog_keys.h"
#include "catalog/validation.h"

namespace freshet {

std::vector<BucketId> Catalog::Owner::Buckets() const {
  return {std::from_range, std::views::iota(0, generation.bucket_count) |
                               std::views::transform(std::bind_front(&Owner::bucket, this))};
}

Result<Catalog::Owner> Catalog::OwnerOf(TableId table, std::optional<PartitionId> partition) const {
  const std::shared_ptr<const TableInfo>& info = TRY(FindTable(table))->info;
  if (info->partitioned() != partition.has_value()) {
    return Fail(Errc::kMalformed, "table {} is {}partitioned, but the request names {} partition",
                info->path, partition ? "not " : "", partition ? "a" : "no");
  }
  if (!partition) return Owner{info, std::nullopt, info->GenerationOf("")};
  const PartitionInfo* found = TRY(FindPartition(*partition));
  if (found->table != table)
    return Fail(Errc::kMalformed, "partition {} is not of table {}", found->id, info->path);
  return Owner{info, partition, info->GenerationOf(found->name)};
}

Result<Catalog::Owner> Catalog::GetOwner(TableId table,
                                         std::optional<PartitionId> partition) const {
  const ReadLock lock(mutex_);
  return OwnerOf(table, partition);
}

std::vector<Catalog::Owner> Catalog::AllOwners() const {
  const ReadLock lock(mutex_);
  std::vector<Owner> owners;
  for (const auto& [id, table] : tables_) {
    if (!table.info->partitioned())
      owners.emplace_back(table.info, std::nullopt, table.info->GenerationOf(""));
    for (const auto& [name, partition] : table.partitions)
      owners.emplace_back(table.info, partition, table.info->GenerationOf(name));
  }
  return owners;
}

std::optional<Catalog::Owner> Catalog::FindOwner(int64_t id) const {
  const ReadLock lock(mutex_);
  TableId table{id};
  std::optional<PartitionId> partition;
  if (const auto swapped = swapped_.find(GenerationId{id}); swapped != swapped_.end()) {
    const std::string& name = swapped->second.second;
    table = swapped->second.first;
    if (tables_.at(table).info->partitioned()) partition = tables_.at(table).partitions.at(name);
  } else if (const auto found = partitions_.find(PartitionId{id}); found != partitions_.end()) {
    table = found->second.table;
    partition = found->first;
  }
  Result<Owner> owner = OwnerOf(table, partition);
  if (!owner || owner->bucket(0).storage().owner != id) return std::nullopt;
  return *std::move(owner);
}

BucketId Catalog::InCurrentGeneration(BucketId bucket) const {
  if (!any_swapped_ && bucket.generation == GenerationId{}) return bucket;
  const Result<Owner> owner = GetOwner(bucket.table, bucket.partition);
  return owner ? owner->bucket(bucket.index) : bucket;
}

Status Catalog::SwapGeneration(TableId table, std::optional<PartitionId> partition,
                               int32_t bucket_count, LakeFormat hash) {
  if (bucket_count < 1 || bucket_count > settings_.max_bucket_count) {
    return Fail(Errc::kTooManyBuckets,
                "there can be 1 to {} buckets, by max.bucket.num, but not {}",
                settings_.max_bucket_count, bucket_count);
  }
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    TableInfo info = *TRY(OwnerOf(table, partition)).table;
    const Generation next{GenerationId{next_id_}, bucket_count, hash};
    TRY(info.BucketKeyOf(next));
    info.generations[partition ? partitions_.at(*partition).name : ""] = next;
    if (!partition) info.descriptor.bucket_count = bucket_count;
    info.modified = clock_.Now();
    TRY(CheckLakeHasFirstGenerations(info));
    changes = {{catalog_keys::Key(catalog_keys::kTables, table), Encode(info)},
               {catalog_keys::kNextIdKey, fmt::to_string(next_id_ + 1)}};
    return {};
  });
}

}  // namespace freshet
