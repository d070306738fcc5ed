#include "cluster/transactions/replication.h"

#include <future>
#include <ranges>

namespace freshet::cluster {

Status AwaitReplication(Node& node, std::span<const LedBucket> buckets, int32_t min_in_sync) {
  std::vector<std::future<Status>> outcomes;
  for (const auto& [bucket, epoch] : buckets) {
    std::promise<Status> promise;
    outcomes.push_back(promise.get_future());
    bucket->AfterReplication(epoch, {bucket->progress().end, min_in_sync,
                                     [promise = std::move(promise)](const Status& status) mutable {
                                       promise.set_value(status);
                                     }});
  }
  TRY(node.committer().CommitNow(
      {std::from_range, buckets | std::views::transform(&LedBucket::bucket)}));
  for (std::future<Status>& outcome : outcomes) TRY(outcome.get());
  return {};
}

}  // namespace freshet::cluster
