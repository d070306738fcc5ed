#pragma once

#include <deque>

#include "base/mutex.h"
#include "job/roster.h"
#include "stream/source.h"

namespace freshet::stream {

// A continuous query, as the job of one version of its definition. Thread-safe.
class RunningQuery final : public job::Job {
 public:
  enum class State : uint8_t { kRunning, kRetrying, kErrored, kTerminated };

  struct Report {
    // From what a roster says of a query.
    static Report Of(const job::Roster::Report& told);

    QueryDefinition definition;
    State state = State::kTerminated;
    Counts counts;
    std::optional<int64_t> lag;  // In offsets. None until a topic has been heard from.
    int64_t rate = 0;            // Records read a second, lately.
    std::optional<BackgroundError> error;
    std::optional<Timestamp> next_attempt;
    int32_t server = 0;  // That has it.
  };

  // The references outlive it. `previous` is the query of the definition before, or null.
  static Result<std::shared_ptr<RunningQuery>> Make(Sql& sql, const Directory& directory,
                                                    QueryDefinition definition,
                                                    const RunningQuery* previous);

  [[nodiscard]] const QueryDefinition& definition() const { return definition_; }
  // Reads how far it has come, which may be the doing of another node.
  Status Refresh();

  // Once stopped, it has committed what it had in hand if it could.
  Result<job::Next> Run(const job::Attempt& attempt) override;
  std::string Figures() override;

 private:
  using Time = std::chrono::steady_clock::time_point;

  RunningQuery(Sql& sql, const Directory& directory, QueryDefinition definition);
  // Returns once stopped, or with what has ended it. It leaves in `progress` how far it has come.
  Status Follow(const job::Attempt& attempt, Progress& progress);
  [[nodiscard]] Result<Progress> LoadProgress() const;
  void Publish(const Progress& progress, Positions ends);

  Sql& sql_;
  const Directory& directory_;
  const QueryDefinition definition_;
  std::shared_ptr<LogHolds::Hold> hold_;  // Null unless it is to read a table.

  mutable Mutex mutex_;
  Progress committed_ GUARDED_BY(mutex_);
  Positions ends_ GUARDED_BY(mutex_);
  std::deque<std::pair<Time, int64_t>> readings_
      GUARDED_BY(mutex_);  // Of the records read, over the last seconds.
};

std::string_view format_as(RunningQuery::State state);

}  // namespace freshet::stream
