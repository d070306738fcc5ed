#include "table/replication.h"

#include <future>
#include <ranges>

namespace freshet {

Status AwaitCommitted(Committer& committer, std::span<const LedBucket> buckets, int32_t min_in_sync,
                      WriteSize size) {
  if (buckets.empty()) return {};
  std::vector<std::future<Status>> outcomes;
  for (const auto& [bucket, epoch] : buckets) {
    std::promise<Status> promise;
    outcomes.push_back(promise.get_future());
    bucket->AfterReplication(epoch, {bucket->progress().end, min_in_sync,
                                     [promise = std::move(promise)](const Status& status) mutable {
                                       promise.set_value(status);
                                     }});
  }
  std::vector all(std::from_range, buckets | std::views::transform(&LedBucket::bucket));
  TRY(size == WriteSize::kLarge ? committer.CommitLarge(std::move(all))
                                : committer.CommitNow(std::move(all)));
  for (std::future<Status>& outcome : outcomes) TRY(outcome.get());
  return {};
}

}  // namespace freshet
