#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "keys/key_index.h"
#include "log/bucket_log.h"
#include "table/auto_increments.h"
#include "table/bucket_reader.h"
#include "table/changelog.h"
#include "table/internal_buckets.h"
#include "table/replica.h"
#include "table/storage.h"
#include "table/table.h"

namespace freshet {

// One log, and for a primary-key table the index of its rows. Thread-safe.
//
// A write that succeeds is in the log, but may be acknowledged only by way of a Receipt. Reads see
// committed rows only. In a cluster, writes and lookups fail with kNotLeader but at the leader.
class Bucket final : public BucketReader {
 public:
  struct Checkpoint {
    BucketLog::Checkpoint log;
    std::vector<KeyStore::Delta> keys;
  };
  // Which part of which transaction a batch is, and when that was committed.
  struct Origin {
    int64_t transaction = 0;
    int32_t part = 0;
    Timestamp time;
    int32_t epoch = 0;  // In which the log was found to lack it.
  };
  struct Progress {
    Offset start{};
    Offset committed{};
    Offset end{};
    bool leading = false;       // And no longer just elected.
    bool lacks_fences = false;  // See NoteFencesRestored().
    bool unfit = false;
    bool lacks_keys = false;  // Its key index ends before its log starts.
    bool rowsets_cloned = false;
    std::optional<Replica::Lag> lag;
  };
  // A keyed bucket's views at one offset.
  struct Keys {
    std::unique_ptr<RowCursor> rows;
    std::unique_ptr<RowCursor> tombstones;  // May be null.
  };
  // What a follower compares its log with.
  struct History {
    Lineage lineage;
    std::string writers;
    // A replica from before this epoch may have committed rows that the leader never had.
    int32_t lossless_since = 0;
  };
  enum class Match : uint8_t {
    kPrefix,
    kDiverged,  // If it may, it has cut its log in memory. See Checkpointer::Cut().
    kBehind,    // The same, but its log starts anew where the leader's does.
    kHopeless,  // It must be erased.
  };
  enum class MayCut : uint8_t { kNo, kYes };
  // A shipment that has arrived, or only the leader's committed offset.
  struct Delivery {
    int32_t epoch = 0;
    std::string_view batches;
    std::string_view annex;
    Offset committed{};
  };
  // What it stands for lasts while any copy of it does.
  using Hold = std::shared_ptr<const void>;

  Bucket(Storage& storage, std::shared_ptr<CurrentTable> table, BucketId id);

  [[nodiscard]] const BucketId& id() const override { return id_; }
  [[nodiscard]] std::shared_ptr<const Table> table() const override { return table_->Get(); }
  [[nodiscard]] bool keyed() const override { return keyed_; }
  [[nodiscard]] Offset tiered() const override { return storage_.tiered.Of(id_); }
  [[nodiscard]] const LogFiles& files() const { return storage_.files; }

  // Both return the offsets written; for a repeated batch, those that it got the first time.
  Result<OffsetRange> Append(std::string_view batches);
  Result<OffsetRange> Put(std::string_view batch, const WriteMode& mode = {});
  Result<OffsetRange> Put(KvBatchReader batch, const WriteMode& mode);
  // Fails if that batch would be out of its writer's order. Gives the offsets of one that is
  // repeated.
  Result<std::optional<OffsetRange>> CheckSequence(WriterSequence from) const;
  // Writes a batch of a committed transaction. It was checked when it was staged, and neither a
  // fence nor the disk's reserve stops it.
  Status Apply(std::string_view batch, const WriteMode& mode, const Origin& origin);
  // Has Put() fail with kBusy.
  Hold Fence();
  // A new leader refuses Put() until it has been told that the transactions which were prepared
  // at earlier leaders have their fences again.
  void NoteFencesRestored(int32_t epoch);
  // Visits each key's position and its newest row, committed or not, or null if it has none.
  // `visit` is called under the bucket's lock.
  Status VisitLatest(std::span<const std::string_view> keys,
                     const std::function<Status(size_t, const KeyEntry*)>& visit);
  // As AutoIncrements::Reserve().
  Status ReserveAutoIncrements(int64_t count);

  Result<OffsetRange> Bounds() const override;
  [[nodiscard]] Offset synced() const;
  std::shared_ptr<std::atomic<Offset>> Pin() override;
  [[nodiscard]] bool pinned() const;
  Result<Offset> Visit(OffsetRange offsets, Annotations annotations,
                       const BatchVisitor& visit) override;
  Result<OffsetSet> Superseded(OffsetRange offsets) override;
  // As BucketLog::Read().
  Result<LogSlice> Read(Offset offset, uint64_t max_bytes);
  Result<Offset> FindTime(Timestamp time);
  void Watch(Offset seen, std::weak_ptr<Watcher> watcher) override;

  Status Lookup(std::span<const std::string_view> keys, const ValueVisitor& visit) override;
  Status LookupPrefix(std::string_view prefix, const ValueVisitor& visit) override;
  // As KeyIndex::Scan(). `visit` is called under the bucket's lock.
  Status Scan(std::string_view prefix, const KeyStore::Visitor& visit);
  // As KeyIndex::Capture(), which copies UnstoredBytes(). A follower has them too.
  Result<std::unique_ptr<RowCursor>> Capture();
  Result<int64_t> UnstoredBytes() const;
  // The rows that have a key, or those of a log that have not expired.
  Result<int64_t> CountRows() const;

  // Returns the epoch, if it leads. Unless given 0, that many replicas and a majority must be in
  // sync.
  Result<int32_t> CheckServing(int32_t min_in_sync = 0) const;
  // Tells the waiter, on any thread, once its offset is committed or the epoch is over. A bucket
  // that has no other replicas to wait for tells it at once.
  void AfterReplication(int32_t epoch, Replica::Waiter waiter);
  [[nodiscard]] Progress progress() const;

  // These two ignore an epoch that is past. `on_write` must not block.
  void Lead(int32_t epoch, std::shared_ptr<const Lease> lease, std::function<void()> on_write);
  void Follow(int32_t epoch);
  // For a leader. One that has resigned serves nothing new, but still commits.
  void Resign();
  void SetReplicated(int32_t epoch, Offset offset, int32_t in_sync, int32_t majority);
  Result<History> Describe(int32_t epoch) const;
  Result<Shipment> Ship(int32_t epoch, Offset from, uint64_t max_bytes);
  // For a follower, which receives nothing in an epoch before it has matched its leader.
  Result<Match> MatchLeader(int32_t epoch, const History& leader, MayCut may_cut);
  Result<LogChanges> TrimFiles();
  void EndCutting();
  Status Receive(int32_t epoch, const Delivery& delivery);
  // How much of the log it can answer for.
  Result<Offset> Acknowledge(int32_t epoch) const;
  // Until it leads, a replica applies committed batches to its keys by this. True once all are.
  bool CatchUpKeys();
  // For a leader, whose keys a follower clones.
  Result<Keys> CaptureKeys();
  // Forgets the keys that are only in memory, and takes those of the store. No checkpoint may be
  // under way.
  Status ReloadKeys();
  // As far as its log started there.
  void NoteRowsetsCloned(Offset start);
  // Says whether any other replica is out of sync.
  void NoteLag(bool lagging);
  // For a replica that has just been recovered: a view of its log shows that much to be committed.
  void AssumeCommitted(Offset offset);
  // Has it handed over, erased and copied anew.
  void Condemn(Error damage);

  // Set when its files have not read as they should, for whoever checks them.
  std::atomic<bool> suspect = false;

  // For the committer.
  LogChanges Unsynced() const;
  void Commit(const LogChanges& changes, bool in_place);

  // For the checkpointer. There is no checkpoint if nothing has changed.
  Result<std::optional<Checkpoint>> BeginCheckpoint(bool with_keys);
  void EndCheckpoint(const Checkpoint& checkpoint, bool keys_stored, bool log_stored);

  // For recovery: the log first, then the keys in steps until ReplayKeys() returns true.
  Status RecoverLog(std::string_view state, Offset synced);
  Result<bool> ReplayKeys();

  // Keeps the log from `needed` on, whatever its age.
  void Expire(Timestamp now, Offset needed);
  struct Eviction {
    size_t rows = SIZE_MAX;  // How many stored ones to look at.
    bool only_as_follower = false;
    bool wait_if_busy = true;
  };
  enum class Evicted : uint8_t { kNothing, kAsLeader, kAsFollower };
  Evicted EvictRows(const Eviction& eviction);
  [[nodiscard]] bool follows() const;
  // From now on every read and write fails with `reason`, and no file is touched.
  void TakeOffline(Error reason);
  // Removes the log and the stored rows of a bucket that is offline.
  Status RemoveFiles();
  Status CheckOnline() const override;

 private:
  using Lock = std::unique_lock<std::mutex>;

  Result<Lock> LockOnline() const;
  Result<Lock> LockServing() const;
  Result<Lock> LockKeyed() const;
  Result<Lock> LockAs(bool leader, int32_t epoch) const;
  Result<Lock> LockRows() const;
  [[nodiscard]] bool IsServing() const;
  [[nodiscard]] bool LacksKeys() const { return keyed_ && keys_.rows->committed() < log_.start(); }
  Status LoadViews();
  [[nodiscard]] std::unexpected<Error> NotLeader() const;
  void Count(int64_t rows, uint64_t bytes);
  // Commits what is durable and replicated, and tells whoever waits.
  void Advance(Lock lock);
  Result<OffsetRange> Write(const BatchHeader& header, std::string_view batch, Timestamp now,
                            const Annotation* annotation);
  Result<OffsetRange> WriteKeys(KvBatchReader& batch, const WriteMode& mode, const Origin& origin);
  void MakeViews(std::optional<KeyStore::State> rows, std::optional<KeyStore::State> tombstones);
  // Commits at once if writes need no sync.
  void FinishWrite(Lock lock);
  void CommitTo(const LogMark& mark, Lock lock);
  void WakeWatchers(Lock lock);

  Storage& storage_;
  const std::shared_ptr<CurrentTable> table_;
  const BucketId id_;
  const bool keyed_;

  mutable std::mutex mutex_;
  std::optional<Error> offline_;
  BucketLog log_;
  KeyViews keys_;
  Replica replica_;
  std::weak_ptr<const void> fence_;
  std::vector<std::weak_ptr<const std::atomic<Offset>>> pins_;
  std::vector<std::weak_ptr<Watcher>> watchers_;
  AutoIncrements auto_increments_;
};

// Where the key store has a bucket's tombstones.
constexpr StorageId TombstonesOf(StorageId bucket) { return {bucket.owner, ~bucket.bucket}; }

}  // namespace freshet
