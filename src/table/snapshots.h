#pragma once

#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "base/mutex.h"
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

  // One as readers know it. In a cluster its id is its offset, which means the same on any replica.
  struct Offer {
    int64_t id = 0;
    KeyStore::State state;
    std::string folder;  // An absolute path.
  };
  using Offers = std::vector<Offer>;  // Oldest first.

  // The arguments outlive it.
  Snapshots(Storage& storage, BucketMap& buckets)
      : storage_(storage), buckets_(buckets), leases_(*storage.shared, storage.clock, "lease") {}
  Status Load();
  // For a copy of the meta store, which is to have no snapshots and a folder of its own for them.
  static Status Disown(MetaStore::Entries& meta);

  // Oldest first.
  [[nodiscard]] std::vector<Snapshot> Of(StorageId bucket) const;
  [[nodiscard]] Offers OffersOf(StorageId bucket) const;
  // The first offset of each bucket that has been leased at any node of the cluster.
  [[nodiscard]] std::map<StorageId, Offset> LeasedOffsets() const;
  // From where the bucket's log must be kept, given those.
  [[nodiscard]] Offset Needed(StorageId bucket, const std::map<StorageId, Offset>& leased) const;
  // For a replica whose log will not follow them.
  Status Forget(StorageId bucket);
  // Gives the key store the bucket's newest sound snapshot, if it has lost the bucket.
  Status RestoreIfLost(StorageId bucket);

  // Takes the snapshots that are due, and removes those that are neither recent nor leased.
  Status Refresh(const std::stop_token& stop = {});

  // Makes or renews a lease, and adds these snapshots to it. Returns those that no longer exist.
  // A cluster's node is told which do.
  Result<Ledger::Numbers> Lease(const std::string& name, Millis duration,
                                const Ledger::Numbers& snapshots,
                                const std::map<BucketId, Offers>& elsewhere = {});
  Ledger& leases() { return leases_; }

 private:
  [[nodiscard]] std::string Folder(StorageId bucket, int64_t id) const;
  [[nodiscard]] int64_t OfferedId(const Snapshot& snapshot) const;
  Status Restore(StorageId bucket, const Snapshot& snapshot);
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

  mutable Mutex mutex_;
  std::map<StorageId, std::vector<Snapshot>> snapshots_ GUARDED_BY(mutex_);
};

}  // namespace freshet
