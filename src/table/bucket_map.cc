#include "table/bucket_map.h"

namespace freshet {

Result<std::shared_ptr<Bucket>> BucketMap::FindAny(const BucketId& id) {
  if (!IsInternal(id)) return TRY(FindOrMake(id)).bucket;
  const WriteLock lock(mutex_);
  std::shared_ptr<Bucket>& bucket = buckets_[id.storage()].bucket;
  if (!bucket) {
    const Millis ttl =
        id == kMarkerBucket ? storage_.settings.label_retention : std::chrono::minutes(1);
    bucket = std::make_shared<Bucket>(
        storage_, std::make_shared<CurrentTable>(*storage_.catalog, DescribeInternal(id, ttl)), id);
  }
  return bucket;
}

Result<std::shared_ptr<Bucket>> BucketMap::Find(const BucketId& named,
                                                std::optional<int32_t> routed_by) {
  const BucketId id = storage_.catalog->InCurrentGeneration(named);
  if (storage_.replicated && !FindMade(id)) {
    TRY(CountBuckets(id));
    return Fail(Errc::kNotLeader, "server {} has no replica of the bucket",
                storage_.settings.server_id);
  }
  Entry entry = TRY(FindOrMake(id));
  // A draft is hidden only until it is published.
  if (entry.hidden && entry.bucket->table()->info->hidden())
    return Fail(Errc::kTableMissing, "the table with id {} does not exist", id.table);
  TRY(entry.bucket->CheckServing());
  if (routed_by && routed_by != entry.bucket_count) {
    return Fail(Errc::kBucketMissing, "the request was routed over {} buckets, but there are {}",
                *routed_by, entry.bucket_count);
  }
  return std::move(entry.bucket);
}

std::optional<BucketMap::Entry> BucketMap::FindMade(const BucketId& id) const {
  const ReadLock lock(mutex_);
  const auto found = buckets_.find(id.storage());
  if (found == buckets_.end() || found->second.bucket->id() != id || IsInternal(id))
    return std::nullopt;
  return found->second;
}

void BucketMap::Forget(StorageId id) {
  const WriteLock lock(mutex_);
  buckets_.erase(id);
}

Result<BucketMap::Entry> BucketMap::FindOrMake(const BucketId& id) {
  if (std::optional<Entry> made = FindMade(id)) return *std::move(made);
  // The catalog is asked under the lock, so that ForgetDropped() cannot miss a new bucket.
  const WriteLock lock(mutex_);
  const int32_t count = TRY(CountBuckets(id));
  if (!tables_.contains(id.table)) {
    tables_.emplace(id.table, std::make_shared<CurrentTable>(
                                  *storage_.catalog, TRY(storage_.catalog->GetTable(id.table))));
  }
  Entry& entry = buckets_[id.storage()];
  if (!entry.bucket)
    entry = {std::make_shared<Bucket>(storage_, tables_.at(id.table), id), count,
             tables_.at(id.table)->Get()->info->hidden()};
  return entry;
}

Result<int32_t> BucketMap::CountBuckets(const BucketId& id) const {
  const auto [table, partition, generation] =
      TRY(storage_.catalog->GetOwner(id.table, id.partition));
  if (id.generation != generation.id) return GenerationReplaced(*table);
  if (id.index >= 0 && id.index < generation.bucket_count) return generation.bucket_count;
  return Fail(Errc::kMalformed, "table {} has {} buckets, so it has no bucket {}", table->path,
              generation.bucket_count, id.index);
}

Status BucketMap::CheckExists(const BucketId& id) const {
  return IsInternal(id) ? Status() : CountBuckets(id).transform([](int32_t) {});
}

std::optional<BucketId> BucketMap::Identify(StorageId id) const {
  const BucketId internal{TableId{id.owner}, std::nullopt, id.bucket};
  if (IsInternal(internal) && internal <= CommitLogBucket(kMaxCommitLogs - 1)) return internal;
  const std::optional<Catalog::Owner> owner = storage_.catalog->FindOwner(id.owner);
  if (!owner || id.bucket < 0 || id.bucket >= owner->generation.bucket_count) return std::nullopt;
  return owner->bucket(id.bucket);
}

std::vector<std::shared_ptr<Bucket>> BucketMap::All() const {
  const ReadLock lock(mutex_);
  std::vector<std::shared_ptr<Bucket>> all;
  all.reserve(buckets_.size());
  for (const auto& [id, entry] : buckets_) all.push_back(entry.bucket);
  return all;
}

std::vector<std::shared_ptr<Bucket>> BucketMap::Of(int64_t owner) const {
  const ReadLock lock(mutex_);
  std::vector<std::shared_ptr<Bucket>> found;
  for (auto next = buckets_.lower_bound({owner, 0});
       next != buckets_.end() && next->first.owner == owner; ++next)
    found.push_back(next->second.bucket);
  return found;
}

std::shared_ptr<Bucket> BucketMap::After(StorageId id) const {
  const ReadLock lock(mutex_);
  if (buckets_.empty()) return nullptr;
  const auto next = buckets_.upper_bound(id);
  return (next == buckets_.end() ? buckets_.begin() : next)->second.bucket;
}

void BucketMap::ForgetDropped() {
  const WriteLock lock(mutex_);
  std::erase_if(tables_,
                [&](const auto& entry) { return !storage_.catalog->GetTable(entry.first); });
  std::erase_if(buckets_, [&](const auto& entry) {
    if (IsInternal(entry.second.bucket->id())) return false;
    const Result<int32_t> count = CountBuckets(entry.second.bucket->id());
    if (!count) entry.second.bucket->upkeep().TakeOffline(count.error());
    return !count;
  });
}

}  // namespace freshet
