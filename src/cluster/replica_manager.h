#pragma once

#include "base/mutex.h"
#include "cluster/peer/leader_state.h"

namespace freshet::cluster {

// The thread that has this node's buckets lead or follow as etcd says, and tells etcd what its
// leaders and, if it is that, the coordinator want. Thread-safe.
class ReplicaManager {
 public:
  static Result<std::unique_ptr<ReplicaManager>> Start(const Context& context);
  ~ReplicaManager();

  // Waits a while for the buckets to have the roles of that revision.
  void Settle(int64_t revision);

 private:
  explicit ReplicaManager(const Context& context) : context_(context) {}

  void Wake();
  void Run(const std::stop_token& stop);
  void AssignRoles(const Layout& layout, const Membership::Session& session);
  // Erases the strays, and has followers that are unfit leave the in-sync sets.
  void TendReplicas(const Layout& layout, std::vector<Etcd::Transaction>& changes);
  // Returns whether there is more to do.
  bool WarmUp();

  const Context& context_;

  Mutex mutex_;
  std::condition_variable_any changed_;
  bool woken_ GUARDED_BY(mutex_) = false;
  int64_t settled_ GUARDED_BY(mutex_) = 0;

  // Only the thread uses these.
  std::map<StorageId, std::shared_ptr<LeaderState>> leader_states_;
  std::map<ServerId, Link> links_;

  Mirror::Following following_;
  std::jthread thread_;
};

}  // namespace freshet::cluster
