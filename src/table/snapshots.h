#pragma once

#include <map>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "catalog/ledger.h"
#include "table/bucket_map.h"

namespace freshet {

// The copies of primary-key buckets that readers download, and the leases that keep them. They are
// what lets a changelog expire. Thread-safe, except that calls of Refresh() must not overlap.
class Snapshots {
 public:
  struct Snapshot {
    int64_t id = 0;
    KeyStore::State state;
    Timestamp taken;
  };

  // The arguments outlive it.
  Snapshots(Storage& storage, BucketMap& buckets)
      : storage_(storage), buckets_(buckets), leases_(*storage.shared, storage.clock, "lease") {}
  Status Load();

  // Oldest first.
  [[nodiscard]] std::vector<Snapshot> Of(StorageId bucket) const;
  // Its folder, as an absolute path.
  [[nodiscard]] std::string Folder(StorageId bucket, int64_t id) const;
  // Gives the key store the bucket's newest snapshot, if it has lost the bucket.
  Status RestoreIfLost(StorageId bucket);

  // Takes the snapshots that are due, and removes those that are neither recent nor leased.
  Status Refresh(const std::stop_token& stop = {});

  // Makes or renews a lease, and adds these snapshots to it. Returns those that no longer exist.
  Result<Ledger::Numbers> Lease(const std::string& name, Millis duration,
                                const Ledger::Numbers& snapshots);
  Ledger& leases() { return leases_; }

 private:
  [[nodiscard]] bool IsDue(Bucket& bucket, const KeyStore::State& stored) const;
  Status Take(Bucket& bucket, const std::stop_token& stop);
  Status Retire();
  // Removes the folders that no snapshot has, which a crash or a failure may also leave.
  Status Sweep();

  Storage& storage_;
  BucketMap& buckets_;
  Ledger leases_;
  uint64_t part_ = 0;
  std::string root_;
  int64_t next_id_ = 0;
  std::vector<MetaStore::Change> lost_;  // The records of snapshots whose files are gone.

  mutable std::mutex mutex_;
  std::map<StorageId, std::vector<Snapshot>> snapshots_;
};

}  // namespace freshet
