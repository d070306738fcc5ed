#pragma once

#include <span>

#include "table/committer.h"

namespace freshet {

// The writes of one request, and the wait until they may be acknowledged. Not thread-safe.
class Receipt {
 public:
  // Gets an outcome for each write that succeeded, in order.
  using Callback = std::move_only_function<void(std::span<const Status>)>;

  enum class Acks : uint8_t { kLeader, kInSyncReplicas };

  // The references outlive it.
  Receipt(const Storage& storage, Committer& committer, Acks acks);

  Result<OffsetRange> Write(std::shared_ptr<Bucket> bucket, const auto& write) {
    TRY(CheckOpen(*bucket));
    // A writer that does not wait for the followers still needs a majority to be in sync.
    const int32_t epoch = TRY(bucket->CheckServing(std::max(min_in_sync_, 1)));
    const OffsetRange offsets = TRY(write(buckets_.emplace_back(bucket)->writer()));
    written_.emplace_back(std::move(bucket), epoch, offsets.end);
    return offsets;
  }

  // Calls `done` on any thread.
  void Then(Callback done) &&;

 private:
  struct Written {
    std::shared_ptr<Bucket> bucket;
    int32_t epoch = 0;
    Offset end{};
  };

  // Fails with kBusy while the bucket's partition is expiring.
  [[nodiscard]] Status CheckOpen(const Bucket& bucket) const;

  const Catalog& catalog_;
  Committer& committer_;
  int32_t min_in_sync_;                           // 0 if the leader's word is enough.
  std::vector<std::shared_ptr<Bucket>> buckets_;  // A write that fails may have left some batches.
  std::vector<Written> written_;
};

}  // namespace freshet
