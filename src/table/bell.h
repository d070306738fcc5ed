#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>

#include "table/bucket_reader.h"

namespace freshet {

// Lets one thread wait for any of several buckets.
class Bell {
 public:
  // To be given to the buckets before each wait.
  [[nodiscard]] const std::shared_ptr<Watcher>& watcher() const { return watcher_; }

  // Returns once a bucket has rung, or is stopped, or after that time.
  void Wait(Millis time, const std::stop_token& stop) {
    std::unique_lock lock(state_->mutex);
    state_->rung.wait_for(lock, stop, time, [&] { return std::exchange(state_->pending, false); });
    // The buckets that have not rung then forget the old one.
    watcher_ = NewWatcher();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable_any rung;
    bool pending = false;
  };

  [[nodiscard]] std::shared_ptr<Watcher> NewWatcher() const {
    return std::make_shared<Watcher>([state = state_] {
      const std::scoped_lock lock(state->mutex);
      state->pending = true;
      state->rung.notify_one();
    });
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::shared_ptr<Watcher> watcher_ = NewWatcher();
};

}  // namespace freshet
