#pragma once

#include <set>

#include "cluster/replica_targets.h"

namespace freshet::cluster {

// These have Fluss's numbers.
enum class Goal : uint8_t { kReplicas, kLeaders, kRacks };

// Chooses servers for buckets. It counts each choice, so that the next ones even it out.
class Planner {
 public:
  // `layout` outlives it.
  explicit Planner(const Layout& layout);

  // The replicas of a new bucket, its leader first. There are fewer if there are too few servers.
  Servers Place(StorageId bucket, int32_t factor);
  // The same for a bucket that has some, of which it keeps as many as it can.
  Servers Resize(const Placement& placement, int32_t factor);
  // The moves that meet the goals and empty the servers that are to go. Where no other server
  // can take a replica, a bucket does without it if its target allows that.
  Result<std::vector<Move>> Balance(const std::set<Goal>& goals,
                                    const ReplicaTargets& targets = {});

 private:
  struct Load {
    int32_t replicas = 0;
    int32_t leaders = 0;
  };

  void Count(int64_t owner, const Servers& replicas, int32_t sign);
  [[nodiscard]] int64_t SharingRack(ServerId id, const Servers& others) const;
  // The best server to add to `others`, or kNobody.
  ServerId Choose(int64_t owner, const Servers& others);
  bool Improve(const std::set<Goal>& goals, Move& move);

  const Layout& layout_;
  std::map<ServerId, Load> loads_;
  std::map<std::pair<int64_t, ServerId>, Load> loads_by_owner_;
};

}  // namespace freshet::cluster
