#pragma once

#include <map>
#include <mutex>
#include <string>

#include "table/bucket_map.h"

namespace freshet {

// Stores where every log ends, with its writers and keys, so that a restart replays only what came
// after. Buckets stay in use meanwhile. Run() and RemoveDropped() are thread-safe.
class Checkpointer {
 public:
  struct Record {
    // Set for a damaged bucket, so that it is not trimmed once the journal has gone.
    Offset synced{};
    std::string log_state;
  };
  struct Stored {
    uint64_t first_journal = 0;
    std::map<StorageId, Record> buckets;
  };

  Checkpointer(Storage& storage, BucketMap& buckets) : storage_(storage), buckets_(buckets) {}

  Result<Stored> Load();
  // Adds a record to the next checkpoint, for a bucket that is offline.
  void Keep(StorageId id, const Record& record);
  // A failure leaves the last checkpoint in force.
  Status Run();
  // Removes all that is stored for the tables and partitions that have been dropped.
  Status RemoveDropped();

 private:
  struct Part {
    std::shared_ptr<Bucket> bucket;
    Bucket::Checkpoint checkpoint;
  };

  Status StoreKeys(std::vector<Part>& parts);
  Status StoreLogs(const std::vector<Part>& parts, uint64_t first_journal);

  Storage& storage_;
  BucketMap& buckets_;
  std::mutex running_;
  std::vector<MetaStore::Change> kept_;
};

}  // namespace freshet
