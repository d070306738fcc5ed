#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <thread>

#include "base/mutex.h"
#include "cluster/etcd/saved_copy.h"

namespace freshet::cluster {

// A copy of the cluster's keys, which a thread keeps up with etcd. It never goes back in time: if
// etcd does, the mirror stops for good. Thread-safe.
class Mirror {
 public:
  // As SharedStore::Follower. Each key comes once.
  using Follower = std::function<Status(std::span<const Etcd::Entry>)>;
  using Following = std::shared_ptr<const void>;

  static Result<std::shared_ptr<Mirror>> Open(std::unique_ptr<Etcd> etcd,
                                              std::unique_ptr<SavedCopy> saved);

  Etcd& etcd() { return *etcd_; }
  SavedCopy& saved() { return *saved_; }
  // From here on each change is saved before any follower is told of it. Call it once the data
  // folder is known to belong to this cluster.
  Status StartSaving();
  // Followers are told in the order in which they came.
  Result<Following> Follow(std::string prefix, Follower follower);
  [[nodiscard]] Etcd::Entry Find(const std::string& key) const;

  // The revision of the last change that any follower has been told of. By now all have been.
  [[nodiscard]] int64_t newest() const;
  // For the revision of a change to one of the cluster's keys. Fails with kBusy after a while.
  Status Await(int64_t revision) const;
  // As Etcd::Commit(), with this node's stamp. It is refused by an etcd that is behind the mirror.
  Result<int64_t> Submit(std::span<const Etcd::Transaction> transactions);
  // The same, and then waits for it. Returns whether any was applied.
  Result<bool> Commit(std::span<const Etcd::Transaction> transactions);
  // Fails for good once a follower has or etcd has been restored, as the node then no longer knows
  // its cluster.
  [[nodiscard]] Status CheckSound() const;

 private:
  Mirror(std::unique_ptr<Etcd> etcd, std::unique_ptr<SavedCopy> saved)
      : etcd_(std::move(etcd)), saved_(std::move(saved)) {}

  void Run(const std::stop_token& stop);
  Status Reload();
  Status CheckNotRestored(const EtcdEntries& present, int64_t revision);
  Status Absorb(EtcdEntries changes, int64_t revision);
  // Whoever changes the entries holds both locks, so either is enough to read them.
  const EtcdEntries& settled_entries() const REQUIRES(absorbing_) UNCHECKED_LOCKING {
    return entries_;
  }
  // Returns the reason.
  Status GiveUp(Error why) REQUIRES(mutex_);

  const std::unique_ptr<Etcd> etcd_;
  const std::unique_ptr<SavedCopy> saved_;
  // Held to change `entries_` or `saving_`, and taken before `mutex_`. Readers need not wait for
  // the disk.
  Mutex absorbing_;
  bool saving_ GUARDED_BY(absorbing_) = false;
  mutable Mutex mutex_;
  mutable std::condition_variable advanced_;
  EtcdEntries entries_ GUARDED_BY(mutex_);
  std::list<std::pair<std::string, Follower>> followers_ GUARDED_BY(mutex_);
  // Of etcd as a whole, which other programs may change too. It is where a watch goes on.
  std::atomic<int64_t> revision_ = 0;
  std::atomic<int64_t> newest_ = 0;
  Status sound_ GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace freshet::cluster
