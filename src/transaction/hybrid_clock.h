#pragma once

#include <atomic>

#include "base/clock.h"

namespace freshet::transaction {

// Gives the times that order transactions. They follow the wall clock, in microseconds, but never
// go back, and are later than any time that the node has heard of. Thread-safe.
class HybridClock {
 public:
  // `wall` outlives it.
  explicit HybridClock(const Clock& wall) : wall_(wall) {}

  int64_t Tick() {
    Observe(std::chrono::microseconds(wall_.Now().time_since_epoch()).count());
    return ++last_;
  }

  void Observe(int64_t time) {
    for (int64_t last = last_; last < time && !last_.compare_exchange_weak(last, time);) {
    }
  }

 private:
  const Clock& wall_;
  std::atomic<int64_t> last_ = 0;
};

}  // namespace freshet::transaction
