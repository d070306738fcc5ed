#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/result.h"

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

// How a pipeline is doing. It counts from the server's start.
struct Report {
  struct Notice {
    std::string text;
    int64_t count = 0;
  };
  struct Copy {
    int64_t rows = 0;
    int64_t estimated_rows = 0;
    bool done = false;
  };

  [[nodiscard]] bool active() const { return state <= State::kRetrying; }
  [[nodiscard]] int64_t changes() const {
    int64_t sum = 0;
    for (const auto& tables : writers) {
      for (const auto& [table, count] : tables) sum += count;
    }
    return sum;
  }

  State state = State::kStopped;
  std::string error;
  std::optional<Timestamp> next_attempt;
  std::string position;
  std::optional<Millis> lag;
  std::map<std::string, Copy> copies;  // By source table.
  // The committed changes of each writer, by sink table.
  std::vector<std::map<std::string, int64_t>> writers;
  std::vector<Notice> notices;    // The newest are last.
  std::optional<int32_t> server;  // That last ran it.
};

// By the pipelines' names, as one node tells them to another.
std::string EncodeReports(const std::map<std::string, Report>& reports);
std::map<std::string, Report> DecodeReports(std::string_view told);

// Thread-safe.
class Monitor {
 public:
  explicit Monitor(std::string name) : name_(std::move(name)) {}

  [[nodiscard]] Report Get() const;
  void Update(const std::function<void(Report&)>& change);
  // For what a user must know, though the pipeline goes on. Only the first of a kind is logged.
  void Notice(const std::string& text);

 private:
  const std::string name_;
  mutable std::mutex mutex_;
  Report report_;
};

// Takes whole lines. Thread-safe.
using Printer = std::function<Status(std::string_view)>;

}  // namespace freshet::cdc
