#pragma once

#include <atomic>

#include "base/clock.h"

namespace freshet {

// A clock that moves only when told to.
class ManualClock final : public Clock {
 public:
  [[nodiscard]] Timestamp Now() const override { return now_; }
  void Advance(Millis by) { now_ = now_.load() + by; }

 private:
  std::atomic<Timestamp> now_ = Timestamp(Millis(1'700'000'000'000));
};

}  // namespace freshet
