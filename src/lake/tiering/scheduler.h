#pragma once

#include <array>
#include <condition_variable>

#include "base/mutex.h"
#include "job/supervisor.h"
#include "lake/tiering/records.h"

namespace freshet {

class ChangeFeed;
class OpenTables;

// Decides which table is tiered when, and by which worker. In a cluster, each node has some of the
// tables. Thread-safe.
class Scheduler final : public Coordinator {
 public:
  struct TableStatus {
    std::shared_ptr<const TableInfo> table;
    TieringRecord record;
    int64_t lag = 0;  // Offsets that the lake lacks.
    bool running = false;
    int64_t rounds = 0;
    int64_t failures = 0;
    std::optional<BackgroundError> last_error;
    std::optional<Timestamp> next_round;
  };

  using FeedMaker = std::function<std::shared_ptr<ChangeFeed>(const Job&)>;

  // The references outlive it.
  Scheduler(const Storage& storage, Tables& buckets, job::Supervisor& supervisor,
            TieringRecords& records, OpenTables& tables, FeedMaker make_feed)
      : storage_(storage),
        catalog_(*storage.catalog),
        buckets_(buckets),
        supervisor_(supervisor),
        records_(records),
        tables_(tables),
        make_feed_(std::move(make_feed)) {}

  Result<std::optional<Job>> Take(const Claim& claim) override;
  Result<std::vector<std::string>> Renew(const std::string& job) override;
  Status Finish(const std::string& job, const Result<Outcome>& outcome) override;
  Result<RoundPlan> Begin(const std::string& job, const Progress& held, bool every_change) override;
  Result<OffsetSet> Open(const std::string& job, size_t piece) override;
  Result<std::shared_ptr<arrow::RecordBatch>> Next(const std::string& job, size_t piece) override;

  // Returns once the lake has all that the table has now, or a round for that has failed.
  Status TierNow(const TableInfo& table, const std::stop_token& stop);
  // Of the tables that have tiering on, and that this node has.
  std::vector<TableStatus> Statuses();

 private:
  using Time = std::chrono::steady_clock::time_point;

  struct Lease {
    Job job;
    Time started;
    std::optional<Time> deadline;  // The server's own worker has none.
    Mutex reading;
    std::shared_ptr<ChangeFeed> feed GUARDED_BY(reading);
    job::Memory::Grant borrowed;
  };
  struct Failure {
    Error error;
    // Of the job that it ended.
    Time started;
    std::shared_ptr<const TableInfo> table;
  };
  // The work of one kind on one table.
  struct Duty {
    std::shared_ptr<Lease> lease;
    Time last_start;
    Time not_before;
    std::optional<Time> offered;  // Since when it has been left for a remote worker.
    bool wanted = false;          // Whether it is due whatever the time.
    int failures_in_a_row = 0;
    std::optional<BackgroundError> last_error;
    std::optional<Failure> last_failure;
  };
  struct State {
    Duty& operator[](JobKind kind) { return duties[std::to_underlying(kind)]; }
    // That of the round, or else that of the upkeep.
    [[nodiscard]] std::optional<BackgroundError> last_error() const {
      return duties[0].last_error ? duties[0].last_error : duties[1].last_error;
    }

    std::array<Duty, 2> duties;
    std::shared_ptr<job::Monitor> monitor;
    Millis round_time{};
    int64_t rounds = 0;
    int64_t failures = 0;
  };

  // It forgets the conflicts that jobs met with the table as it was before.
  State& StateOf(const TableInfo& table) REQUIRES(mutex_);
  [[nodiscard]] static Time NextRound(const TableInfo& table, const State& state);
  bool IsDue(const TableInfo& table, JobKind kind, Time now) REQUIRES(mutex_);
  std::shared_ptr<Lease> Choose(const Claim& claim) REQUIRES(mutex_);
  Result<std::shared_ptr<Lease>> Find(const std::string& job) REQUIRES(mutex_);
  void NoteFailure(const Lease& lease, const Error& error) REQUIRES(mutex_);
  // Has the job's lasting status show its last error.
  static void PublishError(State& state);

  Status Record(const Job& job, const Outcome& outcome);
  // Runs `read` on a job's feed.
  template <typename Read>
  auto WithFeed(const std::string& job, const Read& read)
      -> decltype(read(std::declval<ChangeFeed&>()));

  const Storage& storage_;
  Catalog& catalog_;
  Tables& buckets_;
  job::Supervisor& supervisor_;
  TieringRecords& records_;
  OpenTables& tables_;
  const FeedMaker make_feed_;
  Mutex recording_;  // Taken before `mutex_`.
  Mutex mutex_;
  std::condition_variable_any changed_;
  std::map<TableId, State> states_ GUARDED_BY(mutex_);
  // When a remote worker last asked for each format.
  std::map<std::string, Time> remote_seen_ GUARDED_BY(mutex_);
};

}  // namespace freshet
