#include "table/receipt.h"

#include <ranges>

namespace freshet {

Receipt::Receipt(const Storage& storage, Committer& committer, Acks acks)
    : catalog_(*storage.catalog),
      committer_(committer),
      min_in_sync_(acks == Acks::kInSyncReplicas ? storage.live.Get()->min_in_sync : 0) {}

Status Receipt::CheckOpen(const Bucket& bucket) const {
  const std::optional<PartitionId> partition = bucket.id().partition;
  return partition ? catalog_.CheckOpen(*partition) : Status();
}

void Receipt::Then(Callback done) && {
  struct Pending {
    std::vector<Status> outcomes;
    Callback done;
    std::atomic<size_t> left;
  };
  const auto partition_of = [](const Written& one) { return one.bucket->id().partition; };
  if (std::ranges::any_of(written_, &std::optional<PartitionId>::has_value, partition_of)) {
    done = [&catalog = catalog_, done = std::move(done),
            partitions = written_ | std::views::transform(partition_of) |
                         std::ranges::to<std::vector>()](std::span<const Status> stored) mutable {
      std::vector<Status> outcomes(std::from_range, stored);
      for (auto&& [outcome, partition] : std::views::zip(outcomes, partitions)) {
        if (outcome && partition) outcome = catalog.CheckKept(*partition, Catalog::kDrainTime);
      }
      done(outcomes);
    };
  }
  committer_.AfterCommit(
      std::move(buckets_), [written = std::move(written_), done = std::move(done),
                            min_in_sync = min_in_sync_](const Status& durable) mutable {
        std::vector<Status> outcomes(written.size(), durable);
        if (!durable || written.empty()) {
          done(outcomes);
          return;
        }
        const auto pending =
            std::make_shared<Pending>(std::move(outcomes), std::move(done), written.size());
        for (const auto& [i, one] : std::views::enumerate(written)) {
          one.bucket->replica().AfterReplication(one.epoch,
                                                 {min_in_sync > 0 ? one.end : Offset{}, min_in_sync,
                                                  [pending, i](const Status& outcome) {
                                                    pending->outcomes[i] = outcome;
                                                    if (--pending->left == 0)
                                                      pending->done(pending->outcomes);
                                                  }});
        }
      });
}

}  // namespace freshet
