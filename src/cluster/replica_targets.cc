#include "cluster/replica_targets.h"

#include <ranges>

#include "table/internal_buckets.h"

namespace freshet::cluster {

ReplicaTargets FindReplicaTargets(const Layout& layout, const Catalog& catalog) {
  const int32_t servers = layout.CountStaying();
  ReplicaTargets targets;
  // Any table's transactions need the internal buckets, which therefore have as many as any table.
  int32_t internal = TableOptions::kDefaultReplicas;
  for (const Catalog::Owner& owner : catalog.AllOwners()) {
    const TableOptions& options = owner.table->options;
    const int32_t most = options.replication_factor.value_or(TableOptions::kDefaultReplicas);
    internal = std::max(internal, most);
    for (int32_t i = 0; i < owner.generation.bucket_count; ++i)
      targets[owner.bucket(i).storage()] = {owner.bucket(i), options.ReplicasOn(servers), most};
  }
  const auto add_internal = [&](const BucketId& bucket) {
    targets[bucket.storage()] = {bucket, std::clamp(servers, 1, internal), internal};
  };
  add_internal(kMarkerBucket);
  // A commit log is added when a node joins, which then leads the fewest and so gets it.
  const auto available = std::ranges::count_if(layout.members | std::views::keys,
                                               std::bind_front(&Layout::IsAvailable, &layout));
  for (int32_t number = 0; number < kMaxCommitLogs; ++number) {
    const BucketId log = CommitLogBucket(number);
    if (number < available || layout.FindPlacement(log.storage())) add_internal(log);
  }
  return targets;
}

}  // namespace freshet::cluster
