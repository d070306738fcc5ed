#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "base/mutex.h"
#include "cdc/sinks/sink.h"

namespace freshet::cdc {

// The threads that put changes into a sink's form. Thread-safe.
class Writers {
 public:
  explicit Writers(size_t count) : threads_(count) {}

  // Has each writer write its share, and waits for all. The caller does small shares itself, as
  // waking a thread would cost more.
  Status Write(SinkTransaction& transaction, std::span<const std::vector<Outgoing>> shares);

 private:
  struct Thread {
    void Post(std::move_only_function<void()> task);
    void Run(const std::stop_token& stop);

    Mutex mutex;
    std::condition_variable_any posted;
    std::deque<std::move_only_function<void()>> tasks GUARDED_BY(mutex);
    std::jthread thread GUARDED_BY(mutex);
  };

  std::vector<Thread> threads_;
};

}  // namespace freshet::cdc
