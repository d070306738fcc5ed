#include "cluster/replica_targets.h"

#include "table/table.h"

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
    for (int32_t i = 0; i < owner.bucket_count; ++i)
      targets[owner.bucket(i).storage()] = {owner.bucket(i), options.ReplicasOn(servers), most};
  }
  for (const BucketId& bucket : {kCommitBucket, kMarkerBucket})
    targets[bucket.storage()] = {bucket, std::clamp(servers, 1, internal), internal};
  return targets;
}

}  // namespace freshet::cluster
