#pragma once

#include <condition_variable>
#include <list>
#include <optional>
#include <thread>

#include "base/mutex.h"
#include "sql/output.h"

namespace freshet {

// The statements that are running. Each is stopped when its time is up or its reader has left.
// Thread-safe.
class RunningStatements {
 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Entry {
    int64_t id = 0;
    std::string user;
    std::string shown;  // Its text, as far as that may be listed.
    Time started;
    std::optional<Millis> limit;
    const Output* output = nullptr;
    std::stop_source stop;
    std::optional<Error> reason;
  };

  // Lists a statement while it exists.
  class Ticket {
   public:
    Ticket(RunningStatements& owner, Entry entry);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    [[nodiscard]] std::stop_token stop() const { return entry_->stop.get_token(); }
    // For the statement's own client.
    void Cancel() const;
    // Why it was stopped, if it was.
    [[nodiscard]] std::optional<Error> reason() const;

   private:
    RunningStatements& owner_;
    std::list<Entry>::iterator entry_;
  };

  RunningStatements();

  [[nodiscard]] std::list<Entry> List() const;
  // How many ever have.
  [[nodiscard]] int64_t started() const;
  // Of those that have a time limit. Zero if there is none.
  [[nodiscard]] Time::duration LongestRunning() const;
  void Cancel(int64_t id);
  // Stops those that start later too.
  void CancelAll();

 private:
  void Watch(const std::stop_token& stop);

  mutable Mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Entry> entries_ GUARDED_BY(mutex_);
  int64_t last_id_ GUARDED_BY(mutex_) = 0;
  bool closed_ GUARDED_BY(mutex_) = false;
  std::jthread watcher_;
};

}  // namespace freshet
