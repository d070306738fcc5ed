#pragma once

#include <memory>

#include "base/mutex.h"
#include "base/settings.h"

namespace freshet {

// The settings with the changes made since the start. Thread-safe.
class LiveSettings {
 public:
  // `initial` outlives it.
  explicit LiveSettings(const Settings& initial)
      : initial_(initial), current_(&initial, [](auto*) {}) {}

  [[nodiscard]] const Settings& initial() const { return initial_; }

  [[nodiscard]] std::shared_ptr<const Settings> Get() const {
    const MutexLock lock(mutex_);
    return current_;
  }
  void Set(Settings settings) {
    const MutexLock lock(mutex_);
    current_ = std::make_shared<const Settings>(std::move(settings));
  }

 private:
  const Settings& initial_;
  mutable Mutex mutex_;
  std::shared_ptr<const Settings> current_ GUARDED_BY(mutex_);
};

}  // namespace freshet
