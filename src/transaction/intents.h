#pragma once

#include <condition_variable>

#include "base/mutex.h"
#include "transaction/context.h"
#include "transaction/records.h"

namespace freshet::transaction {

// What a leader knows of a transaction that it has prepared, or has learnt from a commit log.
struct Prepared {
  pb::Record record;
  BucketId log;
  bool exclusive = false;  // Whether it rests on the stored rows, which nothing may then change.
  Bucket::Hold files;
  // Whether its origin is no longer there to say how it ends.
  std::atomic<bool> orphan = false;
};

// A prepared transaction's place in one bucket.
struct Intent {
  enum class State : uint8_t {
    kLocking,   // It waits for its lock, or is being checked.
    kPrepared,  // `order` is the earliest that it may get.
    kDecided,
    kWriting,
    kWritten,  // Its parts are in the log, and not yet committed.
    kApplied,  // It keeps its markers locked until all other buckets have its parts too.
    kGone,
  };

  const std::shared_ptr<Prepared> prepared;
  const LedBucket led;
  // The last part that the log has. Whoever has moved it to kWriting may use it.
  int32_t held = -1;

  // Only Intents uses the rest, under its lock.
  State state = State::kLocking;
  int64_t order = 0;
  Bucket::Hold fence;
  bool stalled = false;  // Whether the disk has refused its parts, or those before them.
  std::condition_variable changed;
};

// Locks and orders the transactions in the buckets that this node leads. Thread-safe.
//
// Each leader proposes an order for a transaction, and the commit gives it one that is later than
// all proposals. A bucket writes a transaction once no other one there has, or may yet get, an
// earlier order. All buckets thus write their common transactions in the same order, and those that
// only write never wait for a lock. In the marker bucket only those with a common key are ordered.
//
// A call that waits fails with kNotLeader if a bucket is lost meanwhile, and with kBusy if the
// transaction that it waits for is stuck.
class Intents {
 public:
  using Some = std::vector<std::shared_ptr<Intent>>;
  // Where each transaction began that a bucket has started to write, by its order.
  using Starts = std::vector<std::pair<int64_t, Offset>>;

  explicit Intents(const Context& context) : context_(context) {}

  // A bucket must be restored in each epoch before any other call is given it.
  [[nodiscard]] bool IsRestored(const LedBucket& led) const;
  // The intents have their orders. No transaction with a later order than `latest` is in the log.
  void Restore(const LedBucket& led, const Some& intents, int64_t latest);

  // Waits until no earlier intent conflicts with them. Exclusive ones then keep clients out.
  Status Lock(const Some& intents);
  // Returns their order.
  int64_t Propose(const Some& intents);
  // Gives a transaction its order, and waits until it is next in those buckets. Returns its intents
  // there that are not yet applied, which are then the caller's to write.
  Result<Some> BeginWriting(const pb::Application& decided, std::span<const LedBucket> buckets);
  void NoteWritten(const Some& intents);
  void NoteApplied(const Some& intents);
  // They are to be written again.
  void NoteFailed(const Some& intents, const Error& why);
  void Remove(const Some& intents);
  [[nodiscard]] bool AnyLeft(const Some& intents) const;

  // Waits for all that are prepared now.
  Status Drain(const LedBucket& led);
  // Has the bucket add to `starts` while that exists. Returns the latest order that it has started.
  Result<int64_t> Watch(const LedBucket& led, const std::shared_ptr<Starts>& starts);
  // Returns an offset before which the bucket has just the transactions up to that order, which is
  // no earlier than what Watch() has returned.
  Result<Offset> FindEnd(const LedBucket& led, const Starts& starts, int64_t order);

  [[nodiscard]] bool AnyFenced() const { return fence_count_ > 0; }
  [[nodiscard]] bool Fenced(TableId table) const;
  // Forgets the buckets that have gone.
  void Prune();

 private:
  struct Queue {
    std::weak_ptr<Bucket> bucket;
    int32_t epoch = 0;
    Some intents;  // In the order of their coming.
    int64_t last_started = 0;
    std::vector<std::weak_ptr<Starts>> watchers;
  };
  using BlockerFinder = std::function<std::shared_ptr<Intent>(const Queue&)>;

  Result<Queue*> QueueOf(const LedBucket& led) REQUIRES(mutex_);
  // Waits until the bucket has no intent that `find` objects to.
  Status Await(MutexLock& lock, const LedBucket& led, const BlockerFinder& find,
               bool impatient = false) REQUIRES(mutex_);
  void SetFence(Intent& intent, Bucket::Hold fence) REQUIRES(mutex_);
  void Erase(Intent& intent) REQUIRES(mutex_);

  const Context context_;
  mutable Mutex mutex_;
  std::map<StorageId, Queue> queues_ GUARDED_BY(mutex_);
  std::multiset<TableId> fenced_ GUARDED_BY(mutex_);
  std::atomic<size_t> fence_count_ = 0;
};

}  // namespace freshet::transaction
