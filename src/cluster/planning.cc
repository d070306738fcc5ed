#include "cluster/planning.h"

#include <algorithm>
#include <ranges>

namespace freshet::cluster {
namespace {

bool IsToGo(const Layout& layout, ServerId id) {
  const auto server = layout.servers.find(id);
  return server == layout.servers.end() || server->second.tag == Tag::kPermanentOffline;
}

}  // namespace

Planner::Planner(const Layout& layout) : layout_(layout) {
  for (const auto& [id, placement] : layout.placements) Count(id.owner, placement->outcome(), 1);
}

void Planner::Count(int64_t owner, const Servers& replicas, int32_t sign) {
  for (const ServerId id : replicas) {
    for (Load* load : {&loads_[id], &loads_by_owner_[{owner, id}]}) {
      load->replicas += sign;
      if (id == replicas.front()) load->leaders += sign;
    }
  }
}

int64_t Planner::SharingRack(ServerId id, const Servers& others) const {
  const auto rack = [&](ServerId one) {
    const auto server = layout_.servers.find(one);
    return server == layout_.servers.end() ? std::string_view() : server->second.rack;
  };
  return rack(id).empty() ? 0 : std::ranges::count(others, rack(id), rack);
}

ServerId Planner::Choose(int64_t owner, const Servers& others) {
  auto candidates = layout_.servers | std::views::keys | std::views::filter([&](ServerId id) {
                      return !IsToGo(layout_, id) && !std::ranges::contains(others, id);
                    });
  if (candidates.empty()) return kNobody;
  return std::ranges::min(candidates, {}, [&](ServerId id) {
    // Place() evens out a table's leaders, so its replicas are even if its followers are.
    const Load own = loads_by_owner_[{owner, id}];
    return std::tuple(!layout_.IsAvailable(id), SharingRack(id, others), own.replicas - own.leaders,
                      own.replicas, loads_[id].replicas, loads_[id].leaders);
  });
}

Servers Planner::Place(StorageId bucket, int32_t factor) {
  // The leader is chosen first, as the followers' racks would leave it no choice.
  auto available = layout_.servers | std::views::keys |
                   std::views::filter(std::bind_front(&Layout::IsAvailable, &layout_));
  Servers replicas;
  if (!available.empty()) {
    replicas.push_back(std::ranges::min(available, {}, [&](ServerId id) {
      return std::tuple(loads_by_owner_[{bucket.owner, id}].leaders, loads_[id].leaders,
                        loads_[id].replicas);
    }));
  }
  while (std::ssize(replicas) < factor &&
         replicas.emplace_back(Choose(bucket.owner, replicas)) != kNobody) {
  }
  std::erase(replicas, kNobody);
  Count(bucket.owner, replicas, 1);
  return replicas;
}

Servers Planner::Resize(const Placement& placement, int32_t factor) {
  const int64_t owner = placement.bucket.storage().owner;
  Servers replicas = placement.outcome();
  Count(owner, replicas, -1);
  if (std::ssize(replicas) > factor) {
    std::ranges::stable_partition(replicas, [&](ServerId id) {
      return std::ranges::contains(placement.in_sync, id) && layout_.IsAvailable(id);
    });
    replicas.resize(factor);
  }
  while (std::ssize(replicas) < factor &&
         replicas.emplace_back(Choose(owner, replicas)) != kNobody) {
  }
  std::erase(replicas, kNobody);
  Count(owner, replicas, 1);
  return replicas;
}

bool Planner::Improve(const std::set<Goal>& goals, Move& move) {
  Servers& replicas = move.to;
  // A follower moves before a leader does. The bucket itself is not counted meanwhile.
  for (ServerId& id : replicas | std::views::reverse) {
    Servers others = replicas;
    std::erase(others, id);
    const auto cost = [&](ServerId one) {
      return std::pair(SharingRack(one, others), loads_[one].replicas);
    };
    auto candidates = layout_.servers | std::views::keys | std::views::filter([&](ServerId one) {
                        return layout_.IsAvailable(one) && !std::ranges::contains(replicas, one);
                      });
    if (candidates.empty()) break;
    const ServerId best = std::ranges::min(candidates, {}, cost);
    const bool spreads = cost(best).first < cost(id).first;
    const bool evens = cost(best).first <= cost(id).first && cost(best).second < cost(id).second;
    if (IsToGo(layout_, id) || (goals.contains(Goal::kRacks) && spreads) ||
        (goals.contains(Goal::kReplicas) && evens)) {
      id = best;
      return true;
    }
  }
  if (!goals.contains(Goal::kLeaders)) return false;
  const auto best = std::ranges::min_element(replicas, {}, [&](ServerId id) {
    return std::pair(!layout_.IsAvailable(id), loads_[id].leaders);
  });
  std::iter_swap(replicas.begin(), best);
  return best != replicas.begin();
}

Result<std::vector<Move>> Planner::Balance(const std::set<Goal>& goals,
                                           const ReplicaTargets& targets) {
  std::vector<Move> moves;
  for (const auto& placement : layout_.placements | std::views::values)
    moves.emplace_back(placement->bucket, placement->replicas, placement->outcome());
  // Each step lowers a sum of squares, so this ends.
  for (bool improved = true; std::exchange(improved, false);) {
    for (Move& move : moves) {
      Count(move.bucket.storage().owner, move.to, -1);
      improved = Improve(goals, move) || improved;
      Count(move.bucket.storage().owner, move.to, 1);
    }
  }
  for (Move& move : moves) {
    const auto find_stuck = [&] {
      return std::ranges::find_if(move.to, [&](ServerId id) { return IsToGo(layout_, id); });
    };
    const auto target = targets.find(move.bucket.storage());
    while (target != targets.end() && std::ssize(move.to) > target->second.least &&
           find_stuck() != move.to.end())
      move.to.erase(find_stuck());
    const auto stuck = find_stuck();
    if (stuck != move.to.end())
      return Fail(Errc::kRebalanceRefused,
                  "server {} cannot be emptied, as a bucket's {} replicas need as many other "
                  "servers that are running",
                  *stuck, move.to.size());
  }
  std::erase_if(moves, [](const Move& move) { return move.from == move.to; });
  return moves;
}

}  // namespace freshet::cluster
