#include "cluster/administration.h"

#include <ranges>

#include "base/random.h"
#include "cluster/coordinator.h"

namespace freshet::cluster {
namespace {

using EtcdChanges = std::vector<Etcd::Transaction>;

constexpr size_t kMaxTaggedAtOnce = 30;
constexpr int kMaxChangeTries = 50;

Result<Server> FindServer(const Layout& layout, ServerId id) {
  if (const auto found = layout.servers.find(id); found != layout.servers.end())
    return found->second;
  return Fail(Errc::kServerMissing, "the cluster has no server {}", id);
}

Result<Etcd::Transaction> PlanRebalance(const Layout& layout, const Catalog& catalog,
                                        const std::string& id, const std::set<Goal>& goals) {
  const Rebalance* last = layout.rebalance.get();
  return Replace(Rebalance{id, Rebalance::State::kRunning,
                           TRY(Planner(layout).Balance(goals, FindReplicaTargets(layout, catalog))),
                           last ? last->revision : 0});
}

}  // namespace

Status Administration::Change(const std::function<Result<EtcdChanges>(const Layout&)>& plan) {
  for (int tries = 0; tries < kMaxChangeTries; ++tries) {
    const EtcdChanges transactions = TRY(plan(*layout_.Get()));
    if (transactions.empty() || TRY(mirror_.Commit(transactions))) return {};
    std::this_thread::sleep_for(Millis(20));
  }
  return Fail(Errc::kBusy, "the cluster keeps changing");
}

Status Administration::Retag(const Servers& servers,
                             const std::function<Result<Tag>(ServerId, Tag)>& retag) {
  const std::set<ServerId> distinct(std::from_range, servers);
  if (distinct.size() > kMaxTaggedAtOnce)
    return Fail(Errc::kTooLarge, "one call takes {} servers at most", kMaxTaggedAtOnce);
  return Change([&](const Layout& layout) -> Result<EtcdChanges> {
    EtcdChanges all(distinct.empty() ? 0 : 1);
    for (const ServerId id : distinct) {
      Server server = TRY(FindServer(layout, id));
      server.tag = TRY(retag(id, server.tag));
      all.front().Add(Replace(id, server));
    }
    return all;
  });
}

Status Administration::AddTag(const Servers& servers, Tag tag) {
  return Retag(servers, [&](ServerId id, Tag had) -> Result<Tag> {
    if (had == Tag::kNone || had == tag) return tag;
    return Fail(Errc::kTagExists, "server {} already has the tag {}", id, had);
  });
}

Status Administration::RemoveTag(const Servers& servers, std::optional<Tag> tag) {
  return Retag(servers, [&](ServerId id, Tag had) -> Result<Tag> {
    if (had == Tag::kNone || had == tag.value_or(had)) return Tag::kNone;
    return Fail(Errc::kTagMissing, "server {} has the tag {}, not {}", id, had, *tag);
  });
}

Result<std::string> Administration::StartRebalance(const std::set<Goal>& goals) {
  std::string id = NewUuid();
  TRY(Change([&](const Layout& layout) -> Result<EtcdChanges> {
    if (const auto& last = layout.rebalance; last && last->state == Rebalance::State::kRunning)
      return Fail(Errc::kRebalanceRefused, "the rebalance {} is still running", last->id);
    return EtcdChanges{TRY(PlanRebalance(layout, catalog_, id, goals))};
  }));
  return id;
}

Status Administration::Drain(ServerId id, const std::set<Goal>& goals) {
  return Change([&](Layout layout) -> Result<EtcdChanges> {
    TRY(FindServer(layout, id));
    layout.servers.at(id).tag = Tag::kPermanentOffline;
    Etcd::Transaction both = Replace(id, layout.servers.at(id));
    // It takes over the moves of a rebalance that is running, which may be waiting for this server.
    both.Add(TRY(PlanRebalance(layout, catalog_, NewUuid(), goals)));
    return EtcdChanges{both};
  });
}

Result<std::shared_ptr<const Rebalance>> Administration::FindRebalance(
    const std::string& id) const {
  std::shared_ptr<const Rebalance> last = layout_.Get()->rebalance;
  if (!last || id.empty() || id == last->id) return last;
  return Fail(Errc::kNoRebalance, "the last rebalance is {}, not {}", last->id, id);
}

Status Administration::CancelRebalance(const std::string& id) {
  return Change([&](const Layout&) -> Result<EtcdChanges> {
    const auto last = TRY(FindRebalance(id));
    if (!last || last->state != Rebalance::State::kRunning) return {};
    Rebalance cancelled = *last;
    cancelled.state = Rebalance::State::kCancelled;
    return EtcdChanges{Replace(cancelled)};
  });
}

Status Administration::ForgetServer(ServerId id) {
  return Change([&](const Layout& layout) -> Result<EtcdChanges> {
    Etcd::Transaction removal = Replace(id, TRY(FindServer(layout, id)));
    const auto held = std::ranges::count_if(
        layout.placements | std::views::values,
        [&](const auto& placement) { return std::ranges::contains(placement->replicas, id); });
    if (held > 0)
      return Fail(Errc::kConflict, "server {} has {} replicas; drain it first", id, held);
    if (layout.FindMember(id))
      return Fail(Errc::kConflict, "server {} is running; stop it first", id);
    removal.conditions.push_back(StillMember(id, 0));
    removal.changes.front().value.reset();
    return EtcdChanges{removal};
  });
}

Status Administration::ElectUnclean() {
  return Change([&](const Layout& layout) -> Result<EtcdChanges> {
    const auto runs = [&](ServerId id) { return layout.FindMember(id) != nullptr; };
    EtcdChanges elections;
    for (const auto& placement : layout.placements | std::views::values) {
      // The last leader comes last, as it would be in sync if it still had its disk.
      Servers ranked = placement->replicas;
      std::ranges::stable_partition(ranked, [&](ServerId id) { return id != placement->leader; });
      ranked.insert_range(ranked.begin(), placement->departed);
      const auto survivor = std::ranges::find_if(ranked, runs);
      if (survivor == ranked.end() || std::ranges::any_of(placement->in_sync, runs)) continue;
      Placement next = *placement;
      next.SetInSync({*survivor});
      // None of the others has what this one commits from here on.
      next.departed.clear();
      next.lossless_since = next.epoch + 1;
      elections.push_back(Elect(layout, next, next.in_sync.front()));
    }
    return elections;
  });
}

}  // namespace freshet::cluster
