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
#include "table/storage.h"
#include "table/table.h"

namespace freshet {

// Told, on any thread, that a bucket has more committed rows or is gone. It must not block.
using Watcher = std::function<void()>;

// One log, and for a primary-key table the index of its rows. Thread-safe.
//
// A write that succeeds is in the log, but may not be acknowledged before Committer::AfterCommit().
// Reads see committed rows only.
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

  // For the committer.
  LogChanges Unsynced() const;
  void Commit(const LogChanges& changes, bool in_place);

  // For the checkpointer. There is no checkpoint if nothing has changed.
  Result<std::optional<Checkpoint>> BeginCheckpoint();
  void EndCheckpoint(const Checkpoint& checkpoint, bool keys_stored, bool log_stored);

  // For recovery: the log first, then the keys in steps until ReplayKeys() returns true.
  Status RecoverLog(std::string_view state, Offset synced);
  Result<bool> ReplayKeys();

  // Keeps the log from `needed` on, whatever its age.
  void Expire(Timestamp now, Offset needed);
  size_t EvictRows(size_t count);
  // From now on every read and write fails with `reason`, and no file is touched.
  void TakeOffline(Error reason);
  // Fails with the reason once offline.
  Status CheckOnline() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  Result<Lock> LockOnline() const;
  Result<Lock> LockKeyed() const;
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
  std::weak_ptr<const void> fence_;
  std::vector<std::weak_ptr<const std::atomic<Offset>>> pins_;
  std::vector<std::weak_ptr<Watcher>> watchers_;
  int64_t next_auto_increment_ = 0;
  int64_t auto_increment_end_ = 0;
};

}  // namespace freshet
