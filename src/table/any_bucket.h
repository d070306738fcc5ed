#pragma once

#include "table/node.h"

// A table's buckets, whether this node is alone or one of a cluster.
namespace freshet {

struct PlacedBucket {
  std::shared_ptr<BucketReader> bucket;
  std::vector<std::string> partition;  // Its values.
};

// Each bucket that the catalog has for the table, with its partition's values.
Result<std::map<BucketId, std::vector<std::string>>> PartitionsOfBuckets(Node& node,
                                                                         const TableInfo& table);
// For whoever must not wait for a failover, as the calls below do.
inline bool IsLed(Node& node, TableId table) {
  return node.cluster_tables() == nullptr || node.cluster_tables()->IsLed(table);
}
// It may leave out those that have not been written.
Result<std::vector<PlacedBucket>> BucketsOf(Node& node, const TableInfo& table);
Result<std::vector<std::shared_ptr<BucketReader>>> BucketsOfPartition(Node& node, PartitionId id);
Result<std::shared_ptr<BucketReader>> FindBucket(Node& node, const BucketId& id);

// Makes what has been read of them durable, whatever log.durability says.
Status Secure(Node& node, std::span<const std::pair<std::shared_ptr<BucketReader>, Offset>> read);

// The keys that have a committed row.
Status VisitKeys(Node& node, const BucketId& bucket, const ClusterTables::KeyVisitor& visit);
// Live and stale.
Result<std::vector<RowsetMeta>> RowsetsOf(Node& node, const BucketId& bucket);
Status CompactBucket(Node& node, const BucketId& bucket, Compaction wanted,
                     const std::stop_token& stop);
Result<std::map<BucketId, Snapshots::Offers>> SnapshotsOf(Node& node,
                                                          std::span<const BucketId> buckets);

}  // namespace freshet
