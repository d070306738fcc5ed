#pragma once

#include "rowset/compaction_policy.h"
#include "table/bucket_reader.h"
#include "table/snapshots.h"
#include "table/transactions.h"

namespace freshet {

struct BucketView;

// A cluster's buckets, wherever they are led. Thread-safe. Its calls wait for a failover, and are
// kBusy if a bucket stays without a leader. Those that take several pass over any that is dropped.
class ClusterTables {
 public:
  using KeyVisitor = std::function<Status(std::string_view key)>;

  virtual ~ClusterTables() = default;

  virtual Transactions& transactions() = 0;
  // This node's disk, on which the rowsets of views of other nodes' buckets can be read too.
  virtual Disk& disk() = 0;

  // Whether each of its buckets has a leader just now. It does not wait.
  [[nodiscard]] virtual bool IsLed(TableId table) const = 0;
  virtual Result<std::vector<std::shared_ptr<BucketReader>>> Find(
      std::span<const BucketId> buckets) = 0;
  // The views lack their partitions' values.
  virtual Result<std::vector<std::shared_ptr<BucketView>>> View(std::span<const BucketId> buckets,
                                                                std::optional<Timestamp> at) = 0;
  virtual Status VisitKeys(const BucketId& bucket, const KeyVisitor& visit) = 0;
  virtual Result<std::vector<RowsetMeta>> RowsetsOf(const BucketId& bucket) = 0;
  virtual Status Compact(const BucketId& bucket, Compaction wanted,
                         const std::stop_token& stop) = 0;
  // Those of all replicas that are running.
  virtual Result<std::map<BucketId, Snapshots::Offers>> SnapshotsOf(
      std::span<const BucketId> buckets) = 0;
};

}  // namespace freshet
