#include "cluster/health.h"

#include <algorithm>
#include <ranges>

namespace freshet::cluster {

Health HealthOf(const Layout& layout) {
  Health health;
  for (const auto& placement : layout.placements | std::views::values) {
    ++health.buckets;
    if (layout.LeaderOf(*placement) != kNobody) ++health.led_buckets;
    health.replicas += static_cast<int32_t>(placement->replicas.size());
    health.in_sync_replicas += static_cast<int32_t>(std::ranges::count_if(
        placement->in_sync, [&](ServerId id) { return layout.FindMember(id) != nullptr; }));
  }
  if (health.in_sync_replicas < health.replicas) health.colour = Health::Colour::kYellow;
  if (health.led_buckets < health.buckets) health.colour = Health::Colour::kRed;
  return health;
}

Health HealthOfSingle(Node& node) {
  int32_t all = 0;
  for (const Catalog::Owner& owner : node.catalog().AllOwners()) all += owner.bucket_count;
  int32_t online = all;
  for (const auto& bucket : node.buckets().All()) online -= bucket->CheckOnline() ? 0 : 1;
  return {all, online, all, online,
          node.CheckHealth() ? Health::Colour::kGreen : Health::Colour::kRed};
}

}  // namespace freshet::cluster
