#include "cluster/replica_manager.h"

#include <ranges>

#include "cluster/coordinator.h"

namespace freshet::cluster {
namespace {

constexpr Millis kReplicaManagerTick{100};
constexpr Millis kWarmingSlice{20};
constexpr Millis kLongestSettling{1000};

}  // namespace

Result<std::unique_ptr<ReplicaManager>> ReplicaManager::Start(const Context& context) {
  std::unique_ptr<ReplicaManager> replica_manager(new ReplicaManager(context));
  replica_manager->following_ = TRY(context.mirror.Follow(
      "", [raw = replica_manager.get()](auto) { return raw->Wake(), Status(); }));
  replica_manager->thread_ =
      std::jthread(std::bind_front(&ReplicaManager::Run, replica_manager.get()));
  return replica_manager;
}

ReplicaManager::~ReplicaManager() {
  thread_ = {};
  for (const auto& leader_state : leader_states_ | std::views::values) leader_state->End();
}

void ReplicaManager::Wake() {
  const MutexLock lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

void ReplicaManager::Settle(int64_t revision) {
  MutexLock lock(mutex_);
  changed_.wait_for(lock, kLongestSettling, [&] REQUIRES(mutex_) { return settled_ >= revision; });
}

void ReplicaManager::Run(const std::stop_token& stop) {
  const LeaderState::Links links = [&](ServerId id) -> Link& {
    return links_.try_emplace(id, context_, id).first->second;
  };
  // The catalog's last change, and the layout, for which the coordinator had nothing left to do.
  std::pair<int64_t, std::shared_ptr<const Layout>> coordinated;
  int64_t noted = 0;
  while (!stop.stop_requested()) {
    const int64_t revision = context_.mirror.newest();
    const auto layout = context_.layout.Get();
    const Membership::Session session = context_.membership.session();
    if (std::exchange(noted, revision) != revision) context_.store.NoteDrop();
    AssignRoles(*layout, session);

    std::vector<Etcd::Transaction> changes;
    for (const auto& [id, leader_state] : leader_states_) {
      if (auto change = leader_state->Tend(*layout, *layout->FindPlacement(id), links))
        changes.push_back(*std::move(change));
    }
    const bool busy = WarmUp();
    TendReplicas(*layout, changes);
    {
      const MutexLock lock(mutex_);
      settled_ = revision;
      changed_.notify_all();
    }
    // One request may change a key only once, so the coordinator's go by themselves.
    if (session.lease->valid()) {
      Result<bool> coordinating = false;
      if (layout->coordinator() == context_.self() && coordinated != std::pair(revision, layout)) {
        const std::vector<Etcd::Transaction> own = Coordinate(*layout, context_.store.catalog());
        if (own.empty()) coordinated = {revision, layout};
        coordinating = context_.mirror.Commit(own);
      }
      // What fails is proposed again.
      const Result<bool> leading = context_.mirror.Commit(changes);
      context_.store.background_errors().Report(
          "storing leaders and replicas in etcd",
          (coordinating ? leading : coordinating).transform([](bool) {}));
    }
    MutexLock lock(mutex_);
    if (!busy)
      changed_.wait_for(lock, stop, kReplicaManagerTick,
                        [&] REQUIRES(mutex_) { return std::exchange(woken_, false); });
  }
}

void ReplicaManager::AssignRoles(const Layout& layout, const Membership::Session& session) {
  const auto is_ours = [&](const Placement& placement) {
    return placement.leader == context_.self() && placement.session == session.id &&
           session.id != 0;
  };
  std::erase_if(leader_states_, [&](const auto& entry) {
    const Placement* placement = layout.FindPlacement(entry.first);
    if (placement && is_ours(*placement) && placement->epoch == entry.second->epoch()) return false;
    entry.second->End();
    return true;
  });
  for (const auto& [id, placement] : layout.placements) {
    if (!is_ours(*placement) || leader_states_.contains(id)) continue;
    if (const auto bucket = context_.store.buckets().FindAny(placement->bucket))
      leader_states_[id] = LeaderState::Begin(context_, *bucket, placement->epoch, session.lease,
                                              [this] { Wake(); });
  }
}

bool ReplicaManager::WarmUp() {
  const auto end = std::chrono::steady_clock::now() + kWarmingSlice;
  return std::ranges::any_of(leader_states_ | std::views::values, [&](const auto& leader_state) {
    if (!leader_state->bucket().keyed() || leader_state->bucket().progress().leading) return false;
    while (!leader_state->bucket().replica().CatchUpKeys()) {
      context_.store.row_keeper().MakeRoom();
      if (std::chrono::steady_clock::now() >= end) return true;
    }
    return false;
  });
}

void ReplicaManager::TendReplicas(const Layout& layout, std::vector<Etcd::Transaction>& changes) {
  const auto is_stray = [&](const Layout& in, const Bucket& bucket) {
    const Placement* placement = in.FindPlacement(bucket.id().storage());
    return placement && !std::ranges::contains(placement->replicas, context_.self());
  };
  for (const std::shared_ptr<Bucket>& bucket : context_.store.buckets().All()) {
    // It may have been made for a newer layout than that one, and a query may still be reading it.
    if (is_stray(layout, *bucket) && is_stray(*context_.layout.Get(), *bucket) && !bucket->pinned())
      context_.store.Erase(bucket, {Errc::kNotLeader, "the bucket has moved to other servers"});
    const Placement* placement = layout.FindPlacement(bucket->id().storage());
    if (!placement) continue;
    bucket->replica().NoteLag(placement->in_sync.size() < placement->replicas.size());
    const ServerId leader = layout.LeaderOf(*placement);
    const Bucket::Progress own = bucket->progress();
    if (leader == kNobody || leader == context_.self() || (!own.unfit && !own.lacks_keys)) continue;
    if (Placement without = *placement; std::erase(without.in_sync, context_.self()) > 0)
      changes.push_back(Replace(without));
  }
}

}  // namespace freshet::cluster
