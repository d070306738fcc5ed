#include "table/any_bucket.h"

#include <ranges>

namespace freshet {
namespace {

// A table without partitions counts as one.
Result<std::vector<PartitionInfo>> OwnersOf(Node& node, const TableInfo& table) {
  if (table.partitioned()) return node.catalog().ListPartitions(table, {});
  PartitionInfo only{PartitionId{std::to_underlying(table.id)}};
  only.bucket_count = *table.descriptor.bucket_count;
  return std::vector{only};
}

}  // namespace

Result<std::map<BucketId, std::vector<std::string>>> PartitionsOfBuckets(Node& node,
                                                                         const TableInfo& table) {
  std::map<BucketId, std::vector<std::string>> all;
  for (const PartitionInfo& owner : TRY(OwnersOf(node, table))) {
    BucketId id{table.id, table.partitioned() ? std::optional(owner.id) : std::nullopt};
    for (; id.index < owner.bucket_count; ++id.index) all[id] = owner.values;
  }
  return all;
}

Result<std::vector<PlacedBucket>> BucketsOf(Node& node, const TableInfo& table) {
  std::vector<PlacedBucket> found;
  if (ClusterTables* cluster = node.cluster_tables()) {
    const auto partitions = TRY(PartitionsOfBuckets(node, table));
    for (const auto& bucket :
         TRY(cluster->Find(partitions | std::views::keys | std::ranges::to<std::vector>())))
      found.emplace_back(bucket, partitions.at(bucket->id()));
    return found;
  }
  for (const PartitionInfo& owner : TRY(OwnersOf(node, table))) {
    for (std::shared_ptr<Bucket>& bucket : node.buckets().Of(std::to_underlying(owner.id)))
      found.emplace_back(std::move(bucket), owner.values);
  }
  return found;
}

Result<std::vector<std::shared_ptr<BucketReader>>> BucketsOfPartition(Node& node, PartitionId id) {
  using Readers = std::vector<std::shared_ptr<BucketReader>>;
  if (!node.cluster_tables())
    return Readers(std::from_range, node.buckets().Of(std::to_underlying(id)));
  const PartitionInfo partition = TRY(node.catalog().GetPartition(id));
  std::vector<BucketId> ids;
  for (const int32_t index : std::views::iota(0, partition.bucket_count))
    ids.emplace_back(partition.table, id, index);
  return node.cluster_tables()->Find(ids);
}

Result<std::shared_ptr<BucketReader>> FindBucket(Node& node, const BucketId& id) {
  if (!node.cluster_tables()) return node.buckets().FindAny(id);
  const auto found = TRY(node.cluster_tables()->Find({&id, 1}));
  if (found.empty()) return std::unexpected(node.buckets().CheckExists(id).error());
  return found.front();
}

Status Secure(Node& node, std::span<const std::pair<std::shared_ptr<BucketReader>, Offset>> read) {
  std::vector<std::shared_ptr<Bucket>> unsynced;
  for (const auto& [reader, end] : read) {
    // In a cluster, the other replicas stand in for a sync.
    auto bucket = std::dynamic_pointer_cast<Bucket>(reader);
    if (bucket && bucket->synced() < end) unsynced.push_back(std::move(bucket));
  }
  return unsynced.empty() ? Status() : node.committer().CommitNow(std::move(unsynced));
}

Status VisitKeys(Node& node, const BucketId& bucket, const ClusterTables::KeyVisitor& visit) {
  if (node.cluster_tables()) return node.cluster_tables()->VisitKeys(bucket, visit);
  Status status;
  TRY(TRY(node.Capture(*TRY(node.buckets().FindAny(bucket))))->Visit([&](const KeyStore::Row& row) {
    status = visit(row.key);
    return status.has_value();
  }));
  return status;
}

Result<std::vector<RowsetMeta>> RowsetsOf(Node& node, const BucketId& bucket) {
  if (node.cluster_tables()) return node.cluster_tables()->RowsetsOf(bucket);
  const auto graph = node.rowsets().Of(bucket.storage());
  return graph->all() | std::views::transform(&Rowset::meta) | std::ranges::to<std::vector>();
}

Status CompactBucket(Node& node, const BucketId& bucket, Compaction wanted,
                     const std::stop_token& stop) {
  if (node.cluster_tables()) return node.cluster_tables()->Compact(bucket, wanted, stop);
  return node.rowset_builder().Compact(*TRY(node.buckets().FindAny(bucket)), wanted, stop);
}

Result<std::map<BucketId, Snapshots::Offers>> SnapshotsOf(Node& node,
                                                          std::span<const BucketId> buckets) {
  if (node.cluster_tables()) return node.cluster_tables()->SnapshotsOf(buckets);
  std::map<BucketId, Snapshots::Offers> all;
  for (const BucketId& id : buckets) all[id] = node.snapshots().OffersOf(id.storage());
  return all;
}

}  // namespace freshet
