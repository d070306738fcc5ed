#pragma once

#include <deque>
#include <mutex>
#include <thread>

#include "stream/source.h"

namespace freshet::stream {

// A continuous query, with its thread while it has one. Start() and Stop() are for one thread at a
// time, and the rest for any.
class RunningQuery {
 public:
  enum class State : uint8_t { kRunning, kRetrying, kErrored, kTerminated };

  struct Report {
    QueryDefinition definition;
    State state = State::kTerminated;
    Counts counts;
    std::optional<int64_t> lag;  // In offsets. None until a topic has been heard from.
    int64_t rate = 0;            // Records read a second, lately.
    std::optional<BackgroundError> error;
    std::optional<Timestamp> next_attempt;
    int32_t server = 0;  // That has it.
  };

  // The references outlive it.
  static Result<std::shared_ptr<RunningQuery>> Load(Sql& sql, const Directory& directory,
                                                    QueryDefinition definition);

  // It has no thread. It gets one if it is to run here, unless the definition is terminated.
  void Start(QueryDefinition definition, bool here);
  // Reads how far it has come, which may be the doing of another node.
  Status Refresh();
  // With `wait`, it has committed what it had in hand if it could.
  void Stop(bool wait);

  [[nodiscard]] QueryDefinition definition() const;
  [[nodiscard]] Report MakeReport() const;
  // From where it still needs a bucket's log.
  [[nodiscard]] Offset Unread(const BucketId& bucket) const;

 private:
  using Time = std::chrono::steady_clock::time_point;

  RunningQuery(Sql& sql, const Directory& directory) : sql_(sql), directory_(directory) {}
  void Run(const std::stop_token& stop);
  // Returns once stopped, or with what has ended it.
  // It leaves in `progress` how far it has come.
  Status Attempt(const Context& context, const QueryDefinition& query, Progress& progress);
  // Fails with kConflict if another node has taken the query further than that.
  Status CheckNotOvertaken(const QueryDefinition& query, const Progress& progress) const;
  void Publish(const Progress& progress, Positions ends);
  void Note(State state, const Error& error, std::optional<Timestamp> next_attempt = {});

  Sql& sql_;
  const Directory& directory_;

  mutable std::mutex mutex_;
  Report report_;
  Positions positions_;  // As committed.
  Positions ends_;
  std::deque<std::pair<Time, int64_t>> readings_;  // Of the records read, over the last seconds.
  std::jthread thread_;
};

std::string_view format_as(RunningQuery::State state);

}  // namespace freshet::stream
