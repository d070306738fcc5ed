#pragma once

#include <deque>
#include <thread>

#include "base/mutex.h"
#include "server/http_routes.h"

namespace freshet {

// The last half hour's throughput and lag of this node's work, for the console. Thread-safe.
class Activity {
 public:
  // What `services` refer to outlives it.
  explicit Activity(const HttpServices& services);

  // As JSON, of what the user may describe.
  std::string Render(const Identity& who);

 private:
  struct Reading {
    std::string kind;
    std::string name;
    Resource resource;
    int64_t count = 0;  // It only grows, unless the work starts afresh.
    std::optional<double> lag;
  };
  struct Point {
    float rate;
    float lag;  // NaN if it is not known.
  };
  struct Series {
    Reading last;
    std::deque<Point> points;
  };

  [[nodiscard]] std::vector<Reading> Read() const;
  void Sample(std::chrono::duration<float> elapsed);

  const HttpServices services_;
  Mutex mutex_;
  std::map<std::pair<std::string, std::string>, Series> series_ GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace freshet
