#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "cluster/etcd/client.h"

namespace freshet::cluster {

// A copy of the cluster's keys, which a thread keeps up with etcd. Thread-safe.
class Mirror {
 public:
  // As SharedStore::Follower. Each key comes once.
  using Follower = std::function<Status(std::span<const Etcd::Entry>)>;
  using Following = std::shared_ptr<const void>;

  // It waits for etcd to be there.
  static Result<std::shared_ptr<Mirror>> Open(std::unique_ptr<Etcd> etcd,
                                              const std::function<bool()>& interrupted);

  Etcd& etcd() { return *etcd_; }
  // Followers are told in the order in which they came.
  Result<Following> Follow(std::string prefix, Follower follower);
  [[nodiscard]] Etcd::Entry Find(const std::string& key) const;

  // The revision of the last change that any follower has been told of. By now all have been.
  [[nodiscard]] int64_t newest() const;
  // For the revision of a change to one of the cluster's keys. Fails with kBusy after a while.
  Status Await(int64_t revision) const;
  // As Etcd::Commit(), and then waits for it. Returns whether any was applied.
  Result<bool> Commit(std::span<const Etcd::Transaction> transactions);
  // Fails for good once a follower has, as the node then no longer knows its cluster.
  [[nodiscard]] Status CheckSound() const;

 private:
  explicit Mirror(std::unique_ptr<Etcd> etcd) : etcd_(std::move(etcd)) {}

  void Run(const std::stop_token& stop);
  Status Reload();
  Status Absorb(Etcd::Snapshot changes);

  const std::unique_ptr<Etcd> etcd_;
  mutable std::mutex mutex_;
  mutable std::condition_variable advanced_;
  std::map<std::string, Etcd::Entry> entries_;
  std::list<std::pair<std::string, Follower>> followers_;
  // Of etcd as a whole, which other programs may change too. It is where a watch goes on.
  std::atomic<int64_t> revision_ = 0;
  int64_t newest_ = 0;
  Status sound_;
  std::jthread thread_;
};

}  // namespace freshet::cluster
