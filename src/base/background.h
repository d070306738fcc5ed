#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "base/clock.h"
#include "base/result.h"

// For threads that do background work.
namespace freshet {

// Has the calling thread yield to all others.
inline void LowerPriority() {
  constexpr int kLowest = 19;
  setpriority(PRIO_PROCESS, gettid(), kLowest);
}

inline Status CheckNotStopped(const std::stop_token& stop, std::string_view work = "statement") {
  if (stop.stop_requested()) return Fail(Errc::kCancelled, "the {} was cancelled", work);
  return {};
}

// Returns early once stopped.
inline void Sleep(Millis time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

}  // namespace freshet
