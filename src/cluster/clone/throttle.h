#pragma once

#include <algorithm>
#include <chrono>

#include "base/live_settings.h"
#include "base/mutex.h"

namespace freshet::cluster {

// Keeps what a node copies for replicas that are behind to cluster.clone.bytes-per-sec.
// Thread-safe.
class Throttle {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // `settings` outlive it.
  explicit Throttle(const LiveSettings& settings) : settings_(settings) {}

  // How much to copy at once.
  [[nodiscard]] uint64_t step() const {
    return std::min<uint64_t>(settings_.Get()->clone_rate / 8, 4 << 20);
  }

  // Returns when more may be copied.
  Time Spend(uint64_t bytes) {
    constexpr Millis kBurst{250};
    const std::chrono::duration<double> cost(static_cast<double>(bytes) /
                                             static_cast<double>(settings_.Get()->clone_rate));
    const MutexLock lock(mutex_);
    return next_ = std::max(next_, std::chrono::steady_clock::now() - kBurst) +
                   std::chrono::ceil<Time::duration>(cost);
  }

 private:
  const LiveSettings& settings_;
  Mutex mutex_;
  Time next_ GUARDED_BY(mutex_);
};

}  // namespace freshet::cluster
