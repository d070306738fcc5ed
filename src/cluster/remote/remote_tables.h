#pragma once

#include "cluster/remote/cluster_disk.h"

namespace freshet::cluster {

class RemoteTables final : public ClusterTables {
 public:
  // The arguments outlive it.
  RemoteTables(Calls& calls, Transactions& transactions)
      : calls_(calls), transactions_(transactions), disk_(calls) {}

  Transactions& transactions() override { return transactions_; }
  ClusterDisk& disk() override { return disk_; }

  [[nodiscard]] bool IsLed(TableId table) const override {
    return calls_.CheckLed(table).has_value();
  }
  Result<std::vector<std::shared_ptr<BucketReader>>> Find(
      std::span<const BucketId> buckets) override;
  Result<std::vector<std::shared_ptr<BucketView>>> View(std::span<const BucketId> buckets,
                                                        std::optional<Timestamp> at) override;
  Status VisitKeys(const BucketId& bucket, const KeyVisitor& visit) override;
  Result<std::vector<RowsetMeta>> RowsetsOf(const BucketId& bucket) override;
  Status Compact(const BucketId& bucket, Compaction wanted, const std::stop_token& stop) override;
  Result<std::map<BucketId, Snapshots::Offers>> SnapshotsOf(
      std::span<const BucketId> buckets) override;

 private:
  Calls& calls_;
  Transactions& transactions_;
  ClusterDisk disk_;
};

}  // namespace freshet::cluster
