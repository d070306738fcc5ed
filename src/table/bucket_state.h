#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/mutex.h"
#include "log/bucket_log.h"
#include "table/bucket_reader.h"
#include "table/changelog.h"
#include "table/replica.h"
#include "table/storage.h"

namespace freshet {

// Those who are to be told of a bucket's change once its lock is released. Its destructor tells
// them, so it is declared before the lock.
struct Wakeups {
  Wakeups() = default;
  Wakeups(const Wakeups&) = delete;
  Wakeups& operator=(const Wakeups&) = delete;
  ~Wakeups();

  std::vector<std::weak_ptr<Watcher>> watchers;
  std::vector<std::pair<Replica::Waiter, Status>> waiters;
};

// What a Bucket and the classes for its roles share. Nothing else sees it.
struct BucketState {
  BucketState(Storage& storage, std::shared_ptr<CurrentTable> table, BucketId id);

  [[nodiscard]] std::shared_ptr<const Table> table() const { return current_table->Get(); }
  [[nodiscard]] std::unexpected<Error> NotLeader() const;

  // Each of these fails with the reason if the bucket cannot do that.
  Status CheckOnline() const REQUIRES(mutex);
  Status CheckServing() const REQUIRES(mutex);
  Status CheckServingKeys() const REQUIRES(mutex);

  // Whether its key index ends before its log starts.
  [[nodiscard]] bool LacksKeys() const REQUIRES(mutex) {
    return keyed && keys.rows->committed() < log.start();
  }
  // Forgets the keys that are only in memory, and takes those of the store.
  Status LoadKeys() REQUIRES(mutex);
  // Applies some of the committed log to the keys. Returns true once they have all of it.
  Result<bool> ReplayKeys() REQUIRES(mutex);
  // Takes back the keys' uncommitted writes from that offset on.
  void TruncateKeys(Offset offset) REQUIRES(mutex);
  // Adds what has been appended to the node's counters.
  void Count(int64_t rows, uint64_t bytes);
  // Commits what is both durable and replicated. `durable` spares it a search for its position.
  void Advance(Wakeups& wakeups, std::optional<LogMark> durable = {}) REQUIRES(mutex);

  Storage& storage;
  const std::shared_ptr<CurrentTable> current_table;
  const BucketId id;
  const bool keyed;

  mutable Mutex mutex;
  std::optional<Error> offline GUARDED_BY(mutex);
  BucketLog log GUARDED_BY(mutex);
  KeyViews keys GUARDED_BY(mutex);
  Replica replica GUARDED_BY(mutex);
  std::vector<std::weak_ptr<const std::atomic<Offset>>> pins GUARDED_BY(mutex);
  std::vector<std::weak_ptr<Watcher>> watchers GUARDED_BY(mutex);

 private:
  void MakeKeys(std::optional<KeyStore::State> rows, std::optional<KeyStore::State> tombstones)
      REQUIRES(mutex);
};

// Where the key store has a bucket's tombstones.
constexpr StorageId TombstonesOf(StorageId bucket) { return {bucket.owner, ~bucket.bucket}; }

}  // namespace freshet
