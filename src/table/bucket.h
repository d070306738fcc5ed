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
#include "table/changelog.h"
#include "table/replica.h"
#include "table/storage.h"
#include "table/table.h"

namespace freshet {

// Told, on any thread, that a bucket has more committed rows or is gone. It must not block.
using Watcher = std::function<void()>;

// One log, and for a primary-key table the index of its rows. Thread-safe.
//
// A write that succeeds is in the log, but may be acknowledged only by way of a Receipt. Reads see
// committed rows only. In a cluster, writes and lookups fail with kNotLeader but at the leader.
class Bucket {
 public:
  // Gets each key's value in turn, empty if it has none. Called under the bucket's lock.
  using ValueVisitor = std::function<Status(std::string_view value)>;

  struct Checkpoint {
    BucketLog::Checkpoint log;
    std::vector<KeyStore::Delta> keys;
  };
  // Which part of which transaction a batch is, and when that was committed.
  struct Origin {
    int64_t transaction = 0;
    int32_t part = 0;
    Timestamp time;
  };
  struct Progress {
    Offset start{};
    Offset committed{};
    Offset end{};
    bool leading = false;  // And no longer just elected.
    bool unfit = false;
  };
  // What a follower compares its log with.
  struct History {
    Lineage lineage;
    std::string writers;
  };
  enum class Match : uint8_t {
    kPrefix,
    kDiverged,  // If it may, it has cut its log in memory. See Checkpointer::Cut().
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

  [[nodiscard]] const BucketId& id() const { return id_; }
  // It has the schema of every batch that was written before the call.
  [[nodiscard]] std::shared_ptr<const Table> table() const { return table_->Get(); }
  [[nodiscard]] bool keyed() const { return keyed_; }
  [[nodiscard]] const LogFiles& files() const { return storage_.files; }

  // Where the prefix of the log that the lake holds ends.
  [[nodiscard]] Offset tiered() const { return tiered_; }
  void SetTiered(Offset end) { tiered_ = end; }

  // Both return the offsets written; for a repeated batch, those that it got the first time.
  Result<OffsetRange> Append(std::string_view batches);
  Result<OffsetRange> Put(std::string_view batch, const WriteMode& mode = {});
  // Writes a batch of a committed transaction. It was checked when it was staged, and neither a
  // fence nor the disk's reserve stops it.
  Status Apply(std::string_view batch, const WriteMode& mode, const Origin& origin);
  // Has Put() fail with kBusy.
  Hold Fence();
  // Whether each key has a row, committed or not, that was written before `offset`.
  Result<bool> HasRowsBefore(std::span<const std::string_view> keys, Offset offset);

  // From the log's start to its committed offset.
  Result<OffsetRange> Bounds() const;
  [[nodiscard]] Offset synced() const;
  // Keeps the log from its start on, or from the later offset that the pin is then set to.
  std::shared_ptr<std::atomic<Offset>> Pin();
  // Visits the batches that hold these offsets, without the bucket's lock, until `visit` returns
  // false. Returns the offset after the last one visited.
  Result<Offset> Visit(OffsetRange offsets, Annotations annotations,
                       const std::function<Result<bool>(LogReader&)>& visit);
  // As BucketLog::Read().
  Result<LogSlice> Read(Offset offset, uint64_t max_bytes);
  Result<Offset> FindTime(Timestamp time);
  // Calls `watcher` once, when the committed offset passes `seen`, if it still exists by then.
  void Watch(Offset seen, std::weak_ptr<Watcher> watcher);

  Status Lookup(std::span<const std::string_view> keys, const ValueVisitor& visit);
  // As KeyIndex::Scan(). `visit` is called under the bucket's lock.
  Status Scan(std::string_view prefix, const KeyStore::Visitor& visit);
  // As KeyIndex::Capture(), which copies UnstoredBytes().
  Result<std::unique_ptr<RowCursor>> Capture();
  Result<int64_t> UnstoredBytes() const;
  // The rows that have a key, or those of a log that have not expired.
  Result<int64_t> CountRows() const;

  // Returns the epoch, if it leads with that many replicas in sync.
  Result<int32_t> CheckServing(int32_t min_in_sync = 0) const;
  // Tells the waiter, on any thread, once its offset is committed or the epoch is over.
  void AfterReplication(int32_t epoch, Replica::Waiter waiter);
  [[nodiscard]] Progress progress() const;

  // These two ignore an epoch that is past. `on_write` must not block.
  void Lead(int32_t epoch, std::shared_ptr<const Lease> lease, std::function<void()> on_write);
  void Follow(int32_t epoch);
  // For a leader. One that has resigned serves nothing new, but still commits.
  void Resign();
  void SetReplicated(int32_t epoch, Offset offset, int32_t in_sync);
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
  size_t EvictRows(size_t count);
  // From now on every read and write fails with `reason`, and no file is touched.
  void TakeOffline(Error reason);
  // Removes the log and the stored rows of a bucket that is offline.
  Status RemoveFiles();
  // Fails with the reason once offline.
  Status CheckOnline() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  Result<Lock> LockOnline() const;
  Result<Lock> LockServing() const;
  Result<Lock> LockKeyed() const;
  Result<Lock> LockAs(bool leader, int32_t epoch) const;
  [[nodiscard]] bool IsServing() const;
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
  Result<int64_t> NextAutoIncrement();

  Storage& storage_;
  const std::shared_ptr<CurrentTable> table_;
  const BucketId id_;
  const bool keyed_;
  std::atomic<Offset> tiered_{};

  mutable std::mutex mutex_;
  std::optional<Error> offline_;
  BucketLog log_;
  KeyViews keys_;
  Replica replica_;
  std::weak_ptr<const void> fence_;
  std::vector<std::weak_ptr<const std::atomic<Offset>>> pins_;
  std::vector<std::weak_ptr<Watcher>> watchers_;
  int64_t next_auto_increment_ = 0;
  int64_t auto_increment_end_ = 0;
};

}  // namespace freshet
