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
#include "table/row_merger.h"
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
    std::optional<KeyStore::Delta> keys;
  };

  Bucket(Storage& storage, std::shared_ptr<CurrentTable> table, BucketId id);

  [[nodiscard]] const BucketId& id() const { return id_; }
  // It has the schema of every batch that was written before the call.
  [[nodiscard]] std::shared_ptr<const Table> table() const { return table_->Get(); }
  [[nodiscard]] bool keyed() const { return keyed_; }
  [[nodiscard]] const LogFiles& files() const { return storage_.files; }

  // Both return the offsets written; for a repeated batch, those that it got the first time.
  Result<OffsetRange> Append(std::string_view batches);
  Result<OffsetRange> Put(std::string_view batch, const WriteMode& mode = {});

  // From the log's start to its committed offset.
  Result<OffsetRange> Bounds() const;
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

  // A primary-key bucket keeps its log from its oldest snapshot on, or all of it if it has none.
  void Expire(Timestamp now, Offset oldest_snapshot);
  size_t EvictRows(size_t count);
  // From now on every read and write fails with `reason`, and no file is touched.
  void TakeOffline(Error reason);
  // Fails with the reason once offline.
  Status CheckOnline() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  Result<Lock> LockOnline() const;
  Result<Lock> LockKeyed() const;
  Result<OffsetRange> Write(const BatchHeader& header, std::string_view batch,
                            const Annotation* annotation);
  // Commits at once if writes need no sync.
  void FinishWrite(Lock lock);
  void CommitTo(const LogMark& mark, Lock lock);
  void WakeWatchers(Lock lock);
  Result<int64_t> NextAutoIncrement();

  Storage& storage_;
  const std::shared_ptr<CurrentTable> table_;
  const BucketId id_;
  const bool keyed_;

  mutable std::mutex mutex_;
  std::optional<Error> offline_;
  BucketLog log_;
  std::unique_ptr<KeyIndex> keys_;  // Null for a log table.
  std::vector<std::weak_ptr<Watcher>> watchers_;
  int64_t next_auto_increment_ = 0;
  int64_t auto_increment_end_ = 0;
};

}  // namespace freshet
