#pragma once

#include <map>
#include <string>

#include "base/mutex.h"
#include "table/bucket_map.h"
#include "table/committer.h"

namespace freshet {

// Stores where every log ends, with its writers and keys, so that a restart replays only what came
// after. Buckets stay in use meanwhile. Once recovery is over, it is thread-safe.
class Checkpointer {
 public:
  struct Record {
    // Set for a damaged bucket and in a backup, so that damage is not trimmed as a torn tail
    // without the journal.
    Offset synced{};
    std::string log_state;
  };
  struct Stored {
    uint64_t first_journal = 0;
    std::map<StorageId, Record> buckets;
  };

  using Buckets = std::vector<std::shared_ptr<Bucket>>;

  Checkpointer(Storage& storage, BucketMap& buckets, Committer& committer)
      : storage_(storage), buckets_(buckets), committer_(committer) {}

  static Result<Stored> Load(MetaStore& meta);
  static MetaStore::Change ChangeOf(StorageId id, const Record& record);
  // None for a key of the meta store that is no bucket's record.
  static std::optional<StorageId> BucketOfKey(std::string_view key);
  // Adds a record to the next checkpoint, for a bucket that is offline.
  void Keep(StorageId id, const Record& record);
  // A failure leaves the last checkpoint in force.
  Status Run();
  // Removes all that is stored for the tables and partitions that have been dropped.
  Status RemoveDropped();
  // Lets `change` cut logs in memory, and then cuts those that it returns on the disk.
  Status Cut(const std::function<Buckets()>& change);
  // While it is held no checkpoint is under way, so the holder may write to the key store.
  std::unique_lock<std::mutex> Pause() { return std::unique_lock<std::mutex>(running_); }
  // Removes all that is stored of replicas that are offline, and forgets them. What a crash leaves
  // of one is a prefix of it, or is found damaged.
  Status Erase(const Buckets& replicas);

 private:
  struct Part {
    std::shared_ptr<Bucket> bucket;
    BucketUpkeep::Checkpoint checkpoint;
  };

  Status Store(bool with_keys) REQUIRES(running_);
  Status StoreKeys(std::vector<Part>& parts, bool with_keys) REQUIRES(running_);
  Status StoreLogs(const std::vector<Part>& parts, uint64_t first_journal) REQUIRES(running_);

  Storage& storage_;
  BucketMap& buckets_;
  Committer& committer_;
  Mutex running_;
  std::vector<MetaStore::Change> kept_ GUARDED_BY(running_);
};

}  // namespace freshet
