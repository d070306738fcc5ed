#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/mutex.h"

namespace freshet::cluster {

// How a replica last caught up with its leader.
struct Clone {
  enum class Kind : uint8_t {
    kLog,          // The leader's log had all that it lacked.
    kIncremental,  // It kept its rowsets and keys, and was given the others.
    kFull,
  };

  BucketId bucket;
  int32_t server = 0;
  Kind kind = Kind::kLog;
  Offset goal{};  // Where the leader's log ended.
  uint64_t bytes = 0;
  bool done = false;
  std::string error;  // Of the last attempt.
};

// Those of this node's replicas, since it started. Thread-safe.
class Clones {
 public:
  // One that is not done only gets further, in goal and kind.
  void Begin(const Clone& clone) {
    const MutexLock lock(mutex_);
    Clone& known = clones_.try_emplace(clone.bucket, clone).first->second;
    if (known.done) known = clone;
    known.goal = std::max(known.goal, clone.goal);
    known.kind = std::max(known.kind, clone.kind);
  }
  // If the bucket has one that is not done.
  void Change(const BucketId& bucket, const auto& change) {
    const MutexLock lock(mutex_);
    if (const auto found = clones_.find(bucket); found != clones_.end() && !found->second.done)
      change(found->second);
  }
  void Count(const BucketId& bucket, uint64_t bytes) {
    Change(bucket, [&](Clone& clone) { clone.bytes += bytes; });
  }
  void Forget(const BucketId& bucket) {
    const MutexLock lock(mutex_);
    clones_.erase(bucket);
  }
  [[nodiscard]] std::map<BucketId, Clone> All() const {
    const MutexLock lock(mutex_);
    return clones_;
  }

 private:
  mutable Mutex mutex_;
  std::map<BucketId, Clone> clones_ GUARDED_BY(mutex_);
};

}  // namespace freshet::cluster
