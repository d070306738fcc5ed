#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "base/mutex.h"
#include "table/bucket.h"

namespace freshet {

// Makes writes durable and then visible. Writes that arrive while one group is being synced form
// the next group. Thread-safe.
class Committer {
 public:
  using Callback = std::move_only_function<void(const Status&)>;

  explicit Committer(Storage& storage) : storage_(storage) {}

  // Calls `done`, on any thread, once all that the buckets hold now is durable or cannot be. On a
  // single node it is then committed.
  void AfterCommit(std::vector<std::shared_ptr<Bucket>> buckets, Callback done);

  // Syncs and commits all that the buckets hold now, whatever log.durability says, together with
  // what is waiting. It needs no Run().
  Status CommitNow(std::vector<std::shared_ptr<Bucket>> buckets);

  // The same for a large write. It is synced outside the groups, which therefore do not wait for
  // it.
  Status CommitLarge(std::vector<std::shared_ptr<Bucket>> buckets) {
    const MutexLock lock(committing_large_);
    return Sync(std::move(buckets));
  }

  // While that exists, nothing is being committed.
  struct Paused {
    std::unique_lock<std::mutex> large;
    std::unique_lock<std::mutex> groups;
  };
  Paused Pause() {
    return {std::unique_lock<std::mutex>(committing_large_),
            std::unique_lock<std::mutex>(committing_)};
  }

  // Commits what is waiting.
  void CommitGroup();
  // Commits groups until stopped with none waiting.
  void Run(const std::stop_token& stop);

 private:
  // A caller of CommitNow(). The first commits a group, and the others sleep until that has theirs
  // or they are first.
  struct Caller {
    std::optional<Status> outcome;
    std::condition_variable changed;
  };

  void Enqueue(std::vector<std::shared_ptr<Bucket>> buckets, Callback done);
  void CommitWaiting() REQUIRES(committing_);
  // Each call covers all that is unsynced, so several may overlap.
  Status Sync(std::vector<std::shared_ptr<Bucket>> buckets);

  Storage& storage_;
  // They are taken in this order.
  Mutex committing_large_;
  Mutex committing_;
  Mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<std::shared_ptr<Bucket>> buckets_ GUARDED_BY(mutex_);
  std::vector<Callback> callbacks_ GUARDED_BY(mutex_);
  bool grouping_ GUARDED_BY(mutex_) = false;       // Whether a group is under way.
  std::list<Caller*> callers_ GUARDED_BY(mutex_);  // Those that have no outcome yet.
};

// Changes to be synced in their logs' own files.
struct BucketChanges {
  Bucket* bucket;
  const LogChanges* changes;
};

// Returns the number of syncs that it took. A failure closes the write gate, except that a bucket
// that has been dropped may have lost its files.
Result<uint64_t> SyncInPlace(Storage& storage, std::span<const BucketChanges> all);

}  // namespace freshet
