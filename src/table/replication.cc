#include "table/replication.h"

#include <condition_variable>
#include <ranges>

#include "base/mutex.h"

namespace freshet {

Status AwaitCommitted(Committer& committer, std::span<const LedBucket> buckets, int32_t min_in_sync,
                      WriteSize size) {
  if (buckets.empty()) return {};
  struct Replies {
    size_t missing GUARDED_BY(mutex) = 0;
    Status outcome GUARDED_BY(mutex);
    Mutex mutex;
    std::condition_variable settled;
  };
  const auto replies = std::make_shared<Replies>(buckets.size());
  for (const auto& [bucket, epoch] : buckets) {
    bucket->replica().AfterReplication(
        epoch, {bucket->progress().end, min_in_sync, [replies](const Status& status) {
                  const MutexLock lock(replies->mutex);
                  if (replies->outcome) replies->outcome = status;
                  if (--replies->missing == 0 || !status) replies->settled.notify_one();
                }});
  }
  std::vector all(std::from_range, buckets | std::views::transform(&LedBucket::bucket));
  TRY(size == WriteSize::kLarge ? committer.CommitLarge(std::move(all))
                                : committer.CommitNow(std::move(all)));
  MutexLock lock(replies->mutex);
  replies->settled.wait(
      lock, [&] REQUIRES(replies->mutex) { return replies->missing == 0 || !replies->outcome; });
  return replies->outcome;
}

}  // namespace freshet
