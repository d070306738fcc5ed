#pragma once

#include <condition_variable>
#include <memory>
#include <stop_token>

#include "base/mutex.h"
#include "table/bucket_reader.h"

namespace freshet {

// Lets one thread wait for any of several buckets.
class Bell {
 public:
  // To be given to the buckets before each wait.
  [[nodiscard]] const std::shared_ptr<Watcher>& watcher() const { return watcher_; }

  // Returns once a bucket has rung, or is stopped, or after that time.
  void Wait(Millis time, const std::stop_token& stop) {
    MutexLock lock(state_->mutex);
    state_->rung.wait_for(lock, stop, time, [&] REQUIRES(state_->mutex) {
      return std::exchange(state_->pending, false);
    });
    // The buckets that have not rung then forget the old one.
    watcher_ = NewWatcher();
  }

 private:
  struct State {
    Mutex mutex;
    std::condition_variable_any rung;
    bool pending GUARDED_BY(mutex) = false;
  };

  [[nodiscard]] std::shared_ptr<Watcher> NewWatcher() const {
    return std::make_shared<Watcher>([state = state_] {
      const MutexLock lock(state->mutex);
      state->pending = true;
      state->rung.notify_one();
    });
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::shared_ptr<Watcher> watcher_ = NewWatcher();
};

}  // namespace freshet
