#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/mutex.h"
#include "table/bucket.h"

namespace freshet {

// The buckets that are in use. Any bucket that the catalog has is made when first asked for, so it
// can be written as soon as it can be seen, and costs nothing until then. Thread-safe.
class BucketMap {
 public:
  explicit BucketMap(Storage& storage) : storage_(storage) {}

  // The bucket that a client has named, in the current generation. `routed_by` is the bucket count
  // that the client used, if it said. Fails with kTableMissing, kPartitionMissing, or
  // kBucketMissing for a wrong count, kMalformed for an impossible bucket, and kNotLeader.
  Result<std::shared_ptr<Bucket>> Find(const BucketId& named,
                                       std::optional<int32_t> routed_by = std::nullopt);
  // The bucket of the generation that `id` names, whether it leads or not. It also finds the node's
  // own buckets and those of hidden tables, which no client may reach.
  Result<std::shared_ptr<Bucket>> FindAny(const BucketId& id);
  // Fails as Find() does unless the catalog has it.
  [[nodiscard]] Status CheckExists(const BucketId& id) const;
  // The bucket with these files, if the catalog has it.
  [[nodiscard]] std::optional<BucketId> Identify(StorageId id) const;

  // In the order of their storage ids.
  [[nodiscard]] std::vector<std::shared_ptr<Bucket>> All() const;
  // Those of a partition, or of a table that has none.
  [[nodiscard]] std::vector<std::shared_ptr<Bucket>> Of(int64_t owner) const;
  // The bucket after `id` in that order, going round. Null if there are none.
  [[nodiscard]] std::shared_ptr<Bucket> After(StorageId id) const;
  // Takes the buckets that have left the catalog offline, and forgets them.
  void ForgetDropped();
  // The next to ask for it gets a new one.
  void Forget(StorageId id);

 private:
  struct Entry {
    std::shared_ptr<Bucket> bucket;
    int32_t bucket_count = 0;
    bool hidden = false;
  };

  [[nodiscard]] std::optional<Entry> FindMade(const BucketId& id) const;
  Result<Entry> FindOrMake(const BucketId& id);
  [[nodiscard]] Result<int32_t> CountBuckets(const BucketId& id) const;

  Storage& storage_;
  mutable SharedMutex mutex_;
  std::map<StorageId, Entry> buckets_ GUARDED_BY(mutex_);
  std::map<TableId, std::shared_ptr<CurrentTable>> tables_ GUARDED_BY(mutex_);
};

}  // namespace freshet
