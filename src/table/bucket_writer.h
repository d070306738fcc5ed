#pragma once

#include "table/auto_increments.h"
#include "table/bucket_state.h"

namespace freshet {

// The writes to a bucket, of clients and of transactions. They fail with kNotLeader but at the
// leader. One that succeeds is in the log, but may be acknowledged only by way of a Receipt.
// Thread-safe.
//
// Upserts take turns. Each holds the bucket's own lock only to merge a few keys at a time and to
// append, so that lookups and commits go on while it checks, converts and compresses its rows.
class BucketWriter {
 public:
  // Which part of which transaction a batch is, and when that was committed.
  struct Origin {
    int64_t transaction = 0;
    int32_t part = 0;
    Timestamp time;
    int32_t epoch = 0;  // In which the log was found to lack it.
  };

  explicit BucketWriter(BucketState& state) : state_(state) {}

  // Both return the offsets written; for a repeated batch, those that it got the first time.
  Result<OffsetRange> Append(std::string_view batches);
  Result<OffsetRange> Put(const WriteBatch& batch, const WriteMode& mode = {});
  Result<OffsetRange> Put(std::string_view encoded, const WriteMode& mode = {});
  // Fails if that batch would be out of its writer's order. Gives the offsets of one that is
  // repeated.
  [[nodiscard]] Result<std::optional<OffsetRange>> CheckSequence(WriterSequence from) const;

  // Writes a part of a committed transaction. It was checked when it was staged, and neither a
  // fence nor the disk's reserve stops it. `deletes` is as in Part. Returns how many bytes of rows
  // the key index has gained at most.
  Result<size_t> Apply(std::string_view batch, std::string_view deletes, const WriteMode& mode,
                       const Origin& origin);
  // Has Put() fail with kBusy while any copy of the result exists.
  std::shared_ptr<const void> Fence();
  // A new leader refuses Put() until it has been told that the transactions which were prepared
  // at earlier leaders have their fences again.
  void NoteFencesRestored(int32_t epoch);
  // Visits each key's position and its newest row, committed or not, or null if it has none.
  // `visit` is called under the bucket's lock.
  Status VisitLatest(std::span<const std::string_view> keys,
                     const std::function<Status(size_t, const KeyEntry*)>& visit);
  // As AutoIncrements::Reserve().
  Status ReserveAutoIncrements(int64_t count);

 private:
  // `part` is null for a client's batch.
  Result<OffsetRange> Merge(const WriteBatch& batch, const WriteMode& mode, const Origin* part,
                            Wakeups& wakeups) REQUIRES(turn_);
  Result<OffsetRange> Write(const WholeBatch& batch, Timestamp now, const Annotation* annotation)
      REQUIRES(state_.mutex);
  // Tells the followers, and commits at once if writes need no sync.
  void FinishWrite(Wakeups& wakeups) REQUIRES(state_.mutex);

  BucketState& state_;
  Mutex turn_;  // Taken before the bucket's lock.
  std::weak_ptr<const void> fence_ GUARDED_BY(turn_);
  AutoIncrements auto_increments_ GUARDED_BY(turn_);
};

}  // namespace freshet
