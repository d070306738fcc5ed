#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/ids.h"
#include "base/result.h"

namespace freshet {

// Until when no other node can have been given this one's buckets. Thread-safe.
class Lease {
 public:
  using Time = std::chrono::steady_clock::time_point;

  [[nodiscard]] bool valid() const { return std::chrono::steady_clock::now() < until_.load(); }
  void Set(Time until) { until_ = until; }

 private:
  std::atomic<Time> until_{Time::min()};
};

// What a bucket is to the other replicas of it.
struct Replica {
  // That of a bucket which has no other replicas, and so was never elected.
  static constexpr int32_t kSoleEpoch = 0;
  // No transaction can have been prepared before it.
  static constexpr int32_t kFirstEpoch = 1;
  // How far a log is replicated while a follower that counts has not yet answered its new leader.
  static constexpr Offset kUncompared{-1};

  enum class Role : uint8_t {
    kFollower,
    // It cannot tell how much of its log an earlier leader has acknowledged, so it serves nothing
    // until it has committed all of it. It also waits until the followers that count are cut to it,
    // so that no later leader has what this one has said is not there.
    kElected,
    kLeader,
  };
  struct Waiter {
    Offset end{};
    int32_t min_in_sync = 0;  // As for InSyncNeeded().
    std::move_only_function<void(const Status&)> done;
  };

  // Since when another replica has been out of sync, and how much was committed then.
  struct Lag {
    Timestamp since;
    Offset committed{};
  };

  static Replica Sole() { return {.role = Role::kLeader, .replicated = Offset{INT64_MAX}}; }

  [[nodiscard]] bool Leads() const { return role == Role::kLeader && (!lease || lease->valid()); }
  // A write needs `min_in_sync` replicas, and never fewer than a majority. With 0 it needs none.
  [[nodiscard]] int32_t InSyncNeeded(int32_t min_in_sync) const {
    return min_in_sync == 0 ? 0 : std::max(min_in_sync, majority);
  }

  Role role = Role::kFollower;
  int32_t epoch = kSoleEpoch;
  int64_t demotions = 0;  // How often it has become a follower.
  // Up to here all replicas that count have the log, so it is committed once it is durable here.
  Offset replicated{};
  // Why it cannot be trusted with more. It must be erased.
  std::optional<Error> unfit;
  std::optional<Lag> lag;
  // Whether the leader has given it all the rowsets that it can, since its log last started anew.
  bool rowsets_cloned = false;

  // Of a leader.
  std::shared_ptr<const Lease> lease;  // The sole replica needs none.
  std::function<void()> on_write;
  int32_t in_sync = 1;
  int32_t majority = 1;
  bool resigning = false;
  bool lacks_fences = false;
  std::deque<Waiter> waiters;

  // Of a follower: whether its log is known to be a prefix of the leader's, and whether it is still
  // being cut to one.
  bool matched = false;
  bool cutting = false;
};

}  // namespace freshet
