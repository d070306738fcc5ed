#include "cluster/health.h"

#include <algorithm>

namespace freshet::cluster {

Health HealthOf(const Layout& layout, const ReplicaTargets& targets, int32_t min_in_sync,
                bool etcd_full) {
  Health health{.etcd_full = etcd_full};
  const Placement unplaced;
  for (const auto& [id, target] : targets) {
    const Placement* found = layout.FindPlacement(id);
    const Placement& placement = found ? *found : unplaced;
    const auto in_sync = static_cast<int32_t>(std::ranges::count_if(
        placement.in_sync, [&](ServerId server) { return layout.FindMember(server) != nullptr; }));
    ++health.buckets;
    health.replicas += std::max(static_cast<int32_t>(placement.replicas.size()), target.least);
    health.in_sync_replicas += in_sync;
    if (layout.LeaderOf(placement) == kNobody) continue;
    ++health.led_buckets;
    if (in_sync < std::max(placement.majority(), min_in_sync)) ++health.unwritable_buckets;
  }
  if (health.in_sync_replicas < health.replicas || etcd_full)
    health.colour = Health::Colour::kYellow;
  if (health.led_buckets < health.buckets || health.unwritable_buckets > 0)
    health.colour = Health::Colour::kRed;
  return health;
}

Health HealthOfSingle(LocalStore& store) {
  int32_t all = 0;
  for (const Catalog::Owner& owner : store.catalog().AllOwners())
    all += owner.generation.bucket_count;
  int32_t online = all;
  for (const auto& bucket : store.buckets().All()) online -= bucket->CheckOnline() ? 0 : 1;
  return {.buckets = all,
          .led_buckets = online,
          .replicas = all,
          .in_sync_replicas = online,
          .colour = store.CheckHealth() ? Health::Colour::kGreen : Health::Colour::kRed};
}

}  // namespace freshet::cluster
