#include "cluster/coordinator.h"

#include <algorithm>
#include <ranges>

#include "cluster/planning.h"

namespace freshet::cluster {
namespace {

using std::ranges::contains;

class Coordinator {
 public:
  Coordinator(const Layout& layout, const Catalog& catalog) : layout_(layout), catalog_(catalog) {
    if (!layout.rebalance || layout.rebalance->state == Rebalance::State::kCompleted) return;
    for (const Move& move : layout.rebalance->moves) {
      if (!layout.IsDone(move)) moves_[move.bucket.storage()] = &move;
    }
  }

  std::vector<Etcd::Transaction> Run() && {
    const ReplicaTargets targets = FindReplicaTargets(layout_, catalog_);
    for (const ReplicaTarget& target : targets | std::views::values) PlaceOrTend(target);
    // The catalog is no older than the layout, so it has whatever was placed and not dropped.
    for (const auto& [id, placement] : layout_.placements) {
      if (!targets.contains(id))
        changes_.push_back(
            {{{.key = KeyOfBucket(id), .revision = placement->revision}}, {{KeyOfBucket(id)}}});
    }
    if (rebalancing() && moves_.empty()) {
      Rebalance completed = *layout_.rebalance;
      completed.state = Rebalance::State::kCompleted;
      changes_.push_back(Replace(completed));
    }
    return std::move(changes_);
  }

 private:
  [[nodiscard]] bool rebalancing() const {
    return layout_.rebalance && layout_.rebalance->state == Rebalance::State::kRunning;
  }

  Planner& planner() { return planner_ ? *planner_ : planner_.emplace(layout_); }

  void PlaceOrTend(const ReplicaTarget& target) {
    if (const Placement* placement = layout_.FindPlacement(target.bucket.storage())) {
      Tend(*placement, target);
      return;
    }
    const Servers replicas = planner().Place(target.bucket.storage(), target.least);
    TryToElect({target.bucket, replicas, replicas});
  }

  void TryToElect(Placement placement) {
    // Whoever has no session would hold up the first writes.
    Servers running = placement.in_sync;
    std::erase_if(running, [&](ServerId id) { return !layout_.FindMember(id); });
    placement.SetInSync(std::move(running));
    if (placement.in_sync.empty()) return;
    const ServerId leader = std::ranges::min(placement.in_sync, {}, [&](ServerId id) {
      return std::pair(!layout_.IsAvailable(id), std::ranges::find(placement.replicas, id));
    });
    changes_.push_back(Elect(layout_, placement, leader));
  }

  void Tend(const Placement& placement, const ReplicaTarget& target) {
    if (layout_.LeaderOf(placement) == kNobody) {
      TryToElect(placement);
      return;
    }
    const auto move = moves_.find(placement.bucket.storage());
    if (move != moves_.end() && rebalancing()) {
      Want(placement, move->second->to);
    } else if (move != moves_.end() && placement.wanted == move->second->to) {
      Placement undone = placement;
      undone.wanted.clear();
      Servers kept = placement.replicas;
      std::erase_if(kept, [&](ServerId id) {
        return !contains(move->second->from, id) && !contains(placement.in_sync, id);
      });
      undone.SetReplicas(std::move(kept));
      changes_.push_back(Replace(undone));
    } else if (!rebalancing()) {
      const auto count = static_cast<int32_t>(placement.outcome().size());
      if (const int32_t due = std::clamp(count, target.least, target.most); due != count)
        Want(placement, planner().Resize(placement, due));
    }
  }

  void Want(Placement placement, const Servers& wanted) {
    if (wanted == placement.outcome()) return;
    placement.wanted = wanted;
    Servers both = placement.replicas;
    for (const ServerId id : wanted) {
      if (!contains(both, id)) both.push_back(id);
    }
    placement.SetReplicas(std::move(both));
    changes_.push_back(Replace(placement));
  }

  const Layout& layout_;
  const Catalog& catalog_;
  std::map<StorageId, const Move*> moves_;  // Those that are not done.
  std::optional<Planner> planner_;
  std::vector<Etcd::Transaction> changes_;
};

}  // namespace

std::vector<Etcd::Transaction> Coordinate(const Layout& layout, const Catalog& catalog) {
  return Coordinator(layout, catalog).Run();
}

Etcd::Transaction Elect(const Layout& layout, Placement placement, ServerId leader) {
  placement.leader = leader;
  placement.session = layout.members.at(leader).session;
  ++placement.epoch;
  Etcd::Transaction transaction = Replace(placement);
  transaction.conditions.push_back(StillMember(leader, placement.session));
  return transaction;
}

}  // namespace freshet::cluster
