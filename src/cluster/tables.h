#pragma once

#include "cluster/remote/cluster_disk.h"
#include "table/local_store.h"

namespace freshet {

struct PlacedBucket {
  std::shared_ptr<BucketReader> bucket;
  std::vector<std::string> partition;  // Its values.
};

// The tables' buckets, wherever they are led. Thread-safe. Its calls wait for a failover, and are
// kBusy if a bucket stays without a leader. Those that take several pass over any that is dropped.
class Tables {
 public:
  using KeyVisitor = std::function<Status(std::string_view key)>;
  using Readers = std::vector<std::shared_ptr<BucketReader>>;

  // The arguments outlive it.
  Tables(LocalStore& store, Peers& peers);

  // This node's disk, on which the rowsets of views of other nodes' buckets can be read too.
  cluster::ClusterDisk& disk() { return disk_; }

  // Whether each of its buckets has a leader just now. It does not wait.
  [[nodiscard]] bool IsLed(TableId table) const { return peers_.CheckLed(table).has_value(); }
  // Each bucket that the catalog has for the table, with its partition's values.
  [[nodiscard]] Result<std::map<BucketId, std::vector<std::string>>> PartitionsOfBuckets(
      const TableInfo& table) const;

  // In the order of their ids.
  Result<Readers> FindBuckets(std::span<const BucketId> buckets);
  Result<std::shared_ptr<BucketReader>> FindBucket(const BucketId& id);
  Result<std::vector<PlacedBucket>> BucketsOf(const TableInfo& table);
  Result<Readers> BucketsOfPartition(PartitionId id);

  // Makes what has been read of them durable, whatever log.durability says.
  Status Secure(std::span<const std::pair<std::shared_ptr<BucketReader>, Offset>> read);

  // The keys that have a committed row. After a failover, a key may be visited twice.
  Status VisitKeys(const BucketId& bucket, const KeyVisitor& visit);
  // Live and stale.
  Result<std::vector<RowsetMeta>> RowsetsOf(const BucketId& bucket);
  Status CompactBucket(const BucketId& bucket, Compaction wanted, CompanionMaker& companions,
                       const std::stop_token& stop);
  // Answers other nodes' calls of CompactBucket(). `companions` outlives the result.
  Peers::Serving ServeCompactions(CompanionMaker& companions);
  enum class Whose : uint8_t { kAll, kOthers };
  // Those of the replicas that are running.
  Result<std::map<BucketId, Snapshots::Offers>> SnapshotsOf(std::span<const BucketId> buckets,
                                                            Whose whose = Whose::kAll);

 private:
  LocalStore& store_;
  Peers& peers_;
  cluster::ClusterDisk disk_;
  const std::vector<Peers::Serving> serving_;
};

}  // namespace freshet
