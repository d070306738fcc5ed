#pragma once

#include <functional>
#include <memory>

#include "base/mutex.h"
#include "table/bucket_map.h"
#include "table/checkpointer.h"

namespace freshet {

// Keeps the rows of primary-key tables within their share of memory, and lends that share to other
// work. Thread-safe, but no bucket's lock may be held.
class RowKeeper {
 public:
  // The references outlive it. `want_checkpoint` must not wait for one.
  RowKeeper(Storage& storage, BucketMap& buckets, Checkpointer& checkpointer,
            std::function<void()> want_checkpoint)
      : storage_(storage),
        buckets_(buckets),
        checkpointer_(checkpointer),
        want_checkpoint_(std::move(want_checkpoint)) {}

  [[nodiscard]] bool NeedsCheckpoint() const;
  // Whether upserts should wait for a checkpoint to free memory. They need not wait to be refused.
  bool Overloaded();
  // Call it after work on keys.
  void Trim() { Evict(true); }
  // The same for a thread that may wait for a checkpoint.
  void MakeRoom();
  // The same after a small write, which leaves the waiting to large ones while any memory is left.
  void MakeRoomAfterSmallWrite();

  // Counts `bytes` against the memory of rows, and evicts rows to make up for them. A busy bucket
  // is left to the thread that works on it, which trims next.
  std::unique_ptr<MemoryCharge> Borrow(uint64_t bytes);

 private:
  void Evict(bool wait_for_busy_buckets);

  Storage& storage_;
  BucketMap& buckets_;
  Checkpointer& checkpointer_;
  const std::function<void()> want_checkpoint_;

  Mutex evicting_;
  StorageId last_evicted_ GUARDED_BY(evicting_);
  // Of this round through the buckets.
  bool only_followers_ GUARDED_BY(evicting_) = false;
  bool follower_gave_ GUARDED_BY(evicting_) = false;
};

}  // namespace freshet
