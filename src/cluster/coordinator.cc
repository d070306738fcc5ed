#include "cluster/coordinator.h"

#include <algorithm>
#include <ranges>

#include "cluster/planning.h"
#include "table/table.h"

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
    std::set<int64_t> owners{kCommitBucket.storage().owner};
    for (const BucketId& bucket : {kCommitBucket, kMarkerBucket})
      PlaceOrTend(bucket, InternalFactor());
    for (const Catalog::Owner& owner : catalog_.AllOwners()) {
      owners.insert(owner.bucket(0).storage().owner);
      for (int32_t i = 0; i < owner.bucket_count; ++i)
        PlaceOrTend(owner.bucket(i), owner.table->options.replication_factor);
    }
    // The catalog is no older than the layout, so it has whatever was placed and not dropped.
    for (const auto& [id, placement] : layout_.placements) {
      if (!owners.contains(id.owner))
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

  // Any table's transactions need them, so they outlast as many failures as any table does.
  [[nodiscard]] int32_t InternalFactor() const {
    int32_t factor = 3;
    for (const auto& table : catalog_.AllTables())
      factor = std::max(factor, table->options.replication_factor);
    return std::clamp(layout_.CountStaying(), 1, factor);
  }

  void PlaceOrTend(const BucketId& bucket, int32_t factor) {
    if (const Placement* placement = layout_.FindPlacement(bucket.storage())) {
      Tend(*placement, factor);
      return;
    }
    const Servers replicas = planner().Place(bucket.storage(), factor);
    TryToElect({bucket, replicas, replicas});
  }

  void TryToElect(Placement placement) {
    // Whoever has no session would hold up the first writes.
    std::erase_if(placement.in_sync, [&](ServerId id) { return !layout_.FindMember(id); });
    if (placement.in_sync.empty()) return;
    const ServerId leader = std::ranges::min(placement.in_sync, {}, [&](ServerId id) {
      return std::pair(!layout_.IsAvailable(id), std::ranges::find(placement.replicas, id));
    });
    changes_.push_back(Elect(layout_, placement, leader));
  }

  void Tend(const Placement& placement, int32_t factor) {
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
      std::erase_if(undone.replicas, [&](ServerId id) {
        return !contains(move->second->from, id) && !contains(placement.in_sync, id);
      });
      changes_.push_back(Replace(undone));
    } else if (!rebalancing() && std::ssize(placement.outcome()) != factor) {
      Want(placement, planner().Resize(placement, factor));
    }
  }

  void Want(Placement placement, const Servers& wanted) {
    if (wanted == placement.outcome()) return;
    placement.wanted = wanted;
    for (const ServerId id : wanted) {
      if (!contains(placement.replicas, id)) placement.replicas.push_back(id);
    }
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
