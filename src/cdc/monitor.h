#pragma once

#include <functional>
#include <map>

#include "base/mutex.h"
#include "job/monitor.h"

namespace freshet::cdc {

enum class State : uint8_t {
  kStarting,
  kSnapshot,
  kCatchingUp,  // Tables were copied at different points, and the log has not passed them all.
  kStreaming,
  kRetrying,
  kStopped,
  kFinished,
  kFailed,
};
std::string_view format_as(State state);

// How far a pipeline has come. It counts from the server's start.
struct Figures {
  struct Copy {
    int64_t rows = 0;
    int64_t estimated_rows = 0;
    bool done = false;
  };

  static Figures Decode(std::string_view encoded);
  [[nodiscard]] std::string Encode() const;
  [[nodiscard]] int64_t changes() const;

  State phase = State::kStarting;  // Its state while it works.
  std::string position;
  std::optional<Millis> lag;
  std::map<std::string, Copy> copies;  // By source table.
  // The committed changes of each writer, by sink table.
  std::vector<std::map<std::string, int64_t>> writers;
};

// What a running pipeline tells of itself. Thread-safe.
class Monitor {
 public:
  Monitor(std::string name, std::shared_ptr<job::Monitor> status)
      : name_(std::move(name)), status_(std::move(status)) {}

  [[nodiscard]] Figures Get() const;
  void Update(const std::function<void(Figures&)>& change);
  // It works, in that phase, so its last error has passed.
  void Enter(State phase);
  // For what a user must know, though the pipeline goes on. Only the first of a kind is logged.
  void Notice(const std::string& text);

 private:
  const std::string name_;
  const std::shared_ptr<job::Monitor> status_;
  mutable Mutex mutex_;
  Figures figures_ GUARDED_BY(mutex_);
};

// Takes whole lines. Thread-safe.
using Printer = std::function<Status(std::string_view)>;

}  // namespace freshet::cdc
