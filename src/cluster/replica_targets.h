#pragma once

#include "catalog/catalog.h"
#include "cluster/layout.h"

namespace freshet::cluster {

// How many replicas a bucket should have. The two numbers differ only in a cluster that is too
// small for the default: there a bucket gains replicas by itself, but loses them only to a
// rebalance.
struct ReplicaTarget {
  BucketId bucket;
  int32_t least = 0;
  int32_t most = 0;
};
using ReplicaTargets = std::map<StorageId, ReplicaTarget>;

// For all buckets of the catalog, and the internal ones.
ReplicaTargets FindReplicaTargets(const Layout& layout, const Catalog& catalog);

}  // namespace freshet::cluster
