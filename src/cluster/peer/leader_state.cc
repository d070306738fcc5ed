#include "cluster/peer/leader_state.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>

#include "cluster/coordinator.h"

namespace freshet::cluster {
namespace {

using std::chrono::steady_clock;
using std::ranges::contains;

// A follower that had everything this recently will soon have it again.
constexpr Millis kCloseBehind{500};
constexpr Millis kLongestDraining{300};
constexpr Millis kRetryPause{50};
constexpr Millis kLastingPause{1000};

}  // namespace

std::shared_ptr<LeaderState> LeaderState::Begin(const Context& context,
                                                std::shared_ptr<Bucket> bucket, int32_t epoch,
                                                std::shared_ptr<const Lease> lease,
                                                std::function<void()> wake) {
  std::shared_ptr<LeaderState> leader_state(
      new LeaderState(context, std::move(bucket), epoch, std::move(wake)));
  // End() takes the bucket's lock, under which this is called.
  leader_state->bucket_->replica().Lead(epoch, std::move(lease),
                                        [raw = leader_state.get()] { raw->NotifyLinks(); });
  return leader_state;
}

void LeaderState::NotifyLinks() {
  const MutexLock lock(notifying_);
  for (Link* link : links_) link->Notify(weak_from_this());
}

bool LeaderState::IsFit() const {
  const Bucket::Progress own = bucket_->progress();
  return !own.unfit && !own.lacks_keys && context_.store.storage().gate.CheckOpen();
}

void LeaderState::Adopt(const Placement& placement, const Links& links) {
  // Whatever was proposed for an earlier revision can no longer be stored.
  if (std::exchange(revision_, placement.revision) == placement.revision) return;
  in_sync_ = static_cast<int32_t>(placement.in_sync.size());
  majority_ = placement.majority();
  lossless_since_ = placement.lossless_since;
  std::erase_if(followers_,
                [&](const auto& entry) { return !contains(placement.replicas, entry.first); });
  for (const ServerId id : placement.replicas) {
    if (id == context_.self()) continue;
    Follower& follower = followers_[id];
    follower.link = &links(id);
    const bool counted = std::exchange(follower.counts, contains(placement.in_sync, id));
    if (follower.counts && !counted) follower.caught_up = steady_clock::now();
    // It may have left by itself, to be erased.
    if (counted && !follower.counts)
      follower = {.link = follower.link, .failing = follower.failing};
  }
  const MutexLock lock(notifying_);
  links_.assign_range(followers_ | std::views::values | std::views::transform(&Follower::link));
}

void LeaderState::Publish() {
  Offset replicated{INT64_MAX};
  for (const Follower& follower : followers_ | std::views::values) {
    const bool known = follower.compared || epoch_ == Replica::kFirstEpoch;
    const Offset end = known ? follower.end : Replica::kUncompared;
    if (follower.counts) replicated = std::min(replicated, end);
  }
  bucket_->replica().SetReplicated(epoch_, replicated, in_sync_, majority_);
}

Servers LeaderState::ChooseInSync(const Layout& layout, const Placement& placement) {
  const auto now = steady_clock::now();
  Servers chosen = placement.in_sync;
  for (auto& [id, follower] : followers_) {
    const Member* member = layout.FindMember(id);
    if (!member || member->session != follower.session) follower.matched = false;
    if (follower.matched && follower.end >= bucket_->progress().end) follower.caught_up = now;
    if (member == nullptr || member->leaving || follower.failing ||
        now - follower.caught_up > context_.settings().max_replica_lag) {
      std::erase(chosen, id);
    } else if (!contains(chosen, id) && follower.matched && !follower.incomplete &&
               now - follower.caught_up < kCloseBehind) {
      // Commits wait for it from here on, so that it can catch up with them.
      follower.counts = true;
      Publish();
      const Bucket::Progress progress = bucket_->progress();
      if (follower.end >= (progress.leading ? progress.committed : progress.end))
        chosen.push_back(id);
    }
  }
  return chosen;
}

ServerId LeaderState::ChooseLeader(const Layout& layout, const Placement& next) const {
  const ServerId self = context_.self();
  const Member* member = layout.FindMember(self);
  const bool fit = IsFit();
  const bool able = member != nullptr && !member->leaving && contains(next.replicas, self) && fit;
  auto candidates = next.replicas | std::views::filter([&](ServerId id) REQUIRES(mutex_) {
                      if (id == self) return able;
                      if (!fit)
                        return contains(next.in_sync, id) && layout.FindMember(id) != nullptr;
                      const Follower& follower = followers_.at(id);
                      return follower.counts && follower.matched && contains(next.in_sync, id) &&
                             steady_clock::now() - follower.caught_up < kCloseBehind;
                    });
  if (candidates.empty()) return self;
  return std::ranges::min(candidates, {}, [&](ServerId id) { return !layout.IsAvailable(id); });
}

std::optional<Etcd::Transaction> LeaderState::Tend(const Layout& layout, const Placement& placement,
                                                   const Links& links) {
  const MutexLock lock(mutex_);
  Adopt(placement, links);
  Publish();
  Placement next = placement;
  // If this replica is at fault, the others only seem to lag.
  if (IsFit()) next.SetInSync(ChooseInSync(layout, placement));

  const auto now = steady_clock::now();
  const Bucket::Progress progress = bucket_->progress();
  // One that counts and has fallen behind is let go by any new revision.
  bool stuck = false;
  for (const auto& [id, follower] : followers_) {
    if (now >= follower.next_try && layout.FindMember(id) &&
        (!follower.matched || follower.incomplete || follower.end < progress.end ||
         follower.told < progress.committed))
      follower.link->Notify(weak_from_this());
    stuck = stuck || (follower.counts && !contains(next.in_sync, id) &&
                      (!follower.matched || now - follower.caught_up >= kCloseBehind));
  }

  const ServerId self = context_.self();
  const auto arrived = [&](ServerId id) {
    return contains(placement.in_sync, id) && contains(next.in_sync, id);
  };
  if (!next.wanted.empty() && std::ranges::all_of(next.wanted, arrived)) {
    Placement moved = next;
    moved.SetReplicas(std::exchange(moved.wanted, {}));
    moved.SetInSync(moved.replicas);
    if (contains(moved.replicas, ChooseLeader(layout, moved))) next = std::move(moved);
  }
  const ServerId leader = ChooseLeader(layout, next);
  std::optional<Etcd::Transaction> change;
  if (leader != self || resigned_) {
    // Once it has resigned, only a new epoch lets it serve again, as etcd may yet store the
    // handover.
    bucket_->replica().Resign();
    if (!resigned_) resigned_ = now;
    const Bucket::Progress last = bucket_->progress();
    if (last.committed < last.end && now - *resigned_ < kLongestDraining) return std::nullopt;
    const Member* member = layout.FindMember(self);
    if (!member) return std::nullopt;
    if (leader != self && (member->leaving || !IsFit())) {
      std::erase(next.in_sync, self);
      if (IsFit()) next.departed.insert(next.departed.begin(), self);
    }
    change = Elect(layout, next, leader);
  } else if (next != placement || stuck) {
    change = Replace(next);
  }
  for (const ServerId id : next.in_sync) {
    if (change && id != leader && !contains(placement.in_sync, id))
      change->conditions.push_back(StillMember(id, followers_.at(id).session));
  }
  return change;
}

std::optional<LeaderState::Order> LeaderState::Next(ServerId to, int64_t session,
                                                    uint64_t max_bytes) {
  const MutexLock lock(mutex_);
  const auto found = followers_.find(to);
  if (found == followers_.end() || steady_clock::now() < found->second.next_try)
    return std::nullopt;
  Follower& follower = found->second;
  Order order{.time = steady_clock::now()};
  const Bucket::Progress progress = bucket_->progress();
  order.committed = progress.committed;
  order.end = progress.end;
  if (std::exchange(follower.session, session) != session || follower.end < progress.start)
    follower.matched = false;
  const auto fill = [&] REQUIRES(mutex_) -> Status {
    if (!follower.matched) {
      order.probe = TRY(bucket_->replica().Describe(epoch_));
      order.probe->lossless_since = lossless_since_;
      order.may_erase = !follower.counts;
      follower.backlog = progress.end;
    } else if (!follower.counts && follower.end < follower.backlog) {
      // What has been written since is not held back, or it might never catch up.
      order.shipment = TRY(bucket_->replica().Ship(epoch_, follower.end,
                                                   std::min(max_bytes, context_.throttle.step())));
      follower.next_try =
          context_.throttle.Spend(order.shipment.batches.size() + order.shipment.annex.size());
    } else if (follower.end < progress.end) {
      order.shipment = TRY(bucket_->replica().Ship(epoch_, follower.end, max_bytes));
    }
    return {};
  };
  if (!fill()) {
    follower.next_try = order.time + kRetryPause;
    return std::nullopt;
  }
  if (follower.matched && !follower.incomplete && follower.end >= progress.end &&
      follower.told >= progress.committed)
    return std::nullopt;
  return order;
}

void LeaderState::Heard(ServerId from, const Order& order, Offset end, bool incomplete) {
  const MutexLock lock(mutex_);
  const auto found = followers_.find(from);
  if (found == followers_.end()) return;
  Follower& follower = found->second;
  follower.matched = follower.compared = true;
  follower.failing = follower.failing && order.probe && end < order.end;
  follower.end = end;
  follower.incomplete = incomplete;
  follower.told = order.probe ? Offset{} : order.committed;
  if (end >= order.end) follower.caught_up = std::max(follower.caught_up, order.time);
  Publish();
  const Bucket::Progress progress = bucket_->progress();
  if (end < progress.end) follower.link->Notify(weak_from_this());
  if (!progress.leading || resigned_ || order.probe) wake_();
}

void LeaderState::Missed(ServerId from, const std::string& why, bool lasting) {
  const MutexLock lock(mutex_);
  const auto found = followers_.find(from);
  if (found == followers_.end()) return;
  Follower& follower = found->second;
  follower.matched = false;
  follower.next_try = steady_clock::now() + (lasting ? kLastingPause : kRetryPause);
  if (!lasting || std::exchange(follower.failing, true)) return;
  // What it was sent may have been damaged here.
  bucket_->suspect = true;
  spdlog::warn("server {} cannot follow bucket {} of table {}: {}", from, bucket_->id().index,
               bucket_->table()->info->path, why);
  wake_();
}

}  // namespace freshet::cluster
