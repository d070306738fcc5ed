#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <vector>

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

  // The same for a large write. A single node syncs it outside the groups, which therefore do not
  // wait for it. A replica cannot, as Pause() must stop all of its syncs.
  Status CommitLarge(std::vector<std::shared_ptr<Bucket>> buckets) {
    return storage_.settings.clustered() ? CommitNow(std::move(buckets)) : Sync(std::move(buckets));
  }

  // While it is held, no group is under way.
  std::unique_lock<std::mutex> Pause() { return std::unique_lock(committing_); }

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
  // It needs `committing_`.
  void CommitWaiting();
  // Each call covers all that is unsynced, so several may overlap.
  Status Sync(std::vector<std::shared_ptr<Bucket>> buckets);

  Storage& storage_;
  std::mutex committing_;  // Taken before `mutex_`.
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<std::shared_ptr<Bucket>> buckets_;
  std::vector<Callback> callbacks_;
  bool grouping_ = false;       // Whether a group is under way.
  std::list<Caller*> callers_;  // Those that have no outcome yet.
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
