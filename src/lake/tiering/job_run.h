#pragma once

#include <thread>

#include "lake/rows/file_writer.h"
#include "lake/tiering/job.h"
#include "lake/tiering/open_tables.h"

namespace freshet {

// One job as a worker does it. It keeps the job's lease while it exists.
class JobRun {
 public:
  // What to commit on a head. None leaves it as it is.
  using Planner = std::function<Result<std::optional<Edit>>(const Head&)>;

  // The references outlive it.
  JobRun(Coordinator& coordinator, OpenTables& tables, Job job, std::stop_token stop);

  // Call it before the rest.
  Result<Head> Start();
  // Plans on the newest head and commits, and does both again if another writer came first.
  // Returns the head afterwards.
  Result<Head> Commit(const Planner& plan);
  // Runs `work` on the lake table, newly loaded, with no commit of this worker in between.
  Status WithTable(const std::function<Status(LakeTable&)>& work);

  [[nodiscard]] Coordinator& coordinator() const { return coordinator_; }
  [[nodiscard]] OpenTables& tables() const { return tables_; }
  [[nodiscard]] OpenTables::Entry& entry() const { return *entry_; }
  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] const TableInfo& table() const { return *job_.table; }
  [[nodiscard]] const FileSpace& space() const { return space_; }
  [[nodiscard]] Removal removal() const { return entry_->table->removal(); }
  [[nodiscard]] bool keeps_changelog() const { return keeps_changelog_; }
  // Snapshots that were replaced before this may go.
  [[nodiscard]] Timestamp Expiry() const;

 private:
  Coordinator& coordinator_;
  OpenTables& tables_;
  const Job job_;
  const std::stop_token stop_;
  FileNames names_;
  std::shared_ptr<OpenTables::Entry> entry_;
  FileSpace space_;
  bool keeps_changelog_ = false;
  std::atomic<bool> lost_ = false;
  std::jthread heartbeat_;
};

Result<Outcome> RunRound(JobRun& run);
Result<Outcome> RunUpkeep(JobRun& run);
// Removes the files that no snapshot has needed for the time of retention.
Status Sweep(JobRun& run);

inline Outcome OutcomeOf(const Head& head) { return {head.version, head.snapshot, head.progress}; }

}  // namespace freshet
