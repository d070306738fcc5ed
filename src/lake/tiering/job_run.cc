#include "lake/tiering/job_run.h"

#include "base/background.h"

namespace freshet {

JobRun::JobRun(Coordinator& coordinator, OpenTables& tables, Job job, std::stop_token stop)
    : coordinator_(coordinator),
      tables_(tables),
      job_(std::move(job)),
      stop_(std::move(stop)),
      names_(job_.id),
      heartbeat_([this](const std::stop_token& done) {
        while (Sleep(job_.lease / 4, done), !done.stop_requested()) {
          const auto renewed = coordinator_.Renew(job_.id);
          if (!renewed && renewed.error().code == Errc::kCancelled) lost_ = true;
        }
      }) {}

Result<Head> JobRun::Start() {
  entry_ = TRY(tables_.Get(job_.table));
  const MutexLock lock(entry_->mutex);
  // A round starts from the progress alone, which only Freshet's commits move.
  Head head = TRY(job_.kind == JobKind::kRound ? entry_->Recall() : entry_->Load());
  // ALTER TABLE may have been cut short anywhere between the lake table and its entry in Hive.
  const bool altered = job_.kind == JobKind::kRound && head.progress &&
                       !head.progress->owner.empty() && head.progress->schema < table().schema_id();
  if (altered || entry_->table->outdated()) {
    const Result<bool> established = entry_->table->Establish();
    // If the table has gained a column since the job was made, this fails with kConflict, and the
    // job is made again.
    head = TRY(entry_->Load());
    TRY(established);
  }
  const LakeTable& lake = *entry_->table;
  keeps_changelog_ = lake.keeps_changelog();
  space_ = {lake.store(), lake.layout(), job_.buffer_bytes,
            [this, &lake](const DataFile& file) { return lake.PathFor(file, names_.Next()); },
            [this]() -> Status {
              if (lost_ || stop_.stop_requested())
                return Fail(Errc::kCancelled, "the job has been taken from this worker");
              return {};
            }};
  return head;
}

Timestamp JobRun::Expiry() const {
  return table().options.tiering.expire ? SystemClock().Now() - job_.retention : Timestamp();
}

Result<Head> JobRun::Commit(const Planner& plan) {
  const MutexLock lock(entry_->mutex);
  for (int attempt = 0; attempt < kCommitAttempts; ++attempt) {
    Head head = TRY(entry_->Load());
    const std::optional<Edit> edit = TRY(plan(head));
    if (!edit) return head;
    // A sweep spares the files only of jobs that the server knows.
    TRY(coordinator_.Renew(job_.id));
    if (TRY(entry_->table->Commit(*edit, names_, Expiry()))) return entry_->Recall();
  }
  return Fail(Errc::kConflict, "other writers keep changing the lake table at {}",
              entry_->table->location());
}

Status JobRun::WithTable(const std::function<Status(LakeTable&)>& work) {
  const MutexLock lock(entry_->mutex);
  TRY(entry_->Load());
  return work(*entry_->table);
}

}  // namespace freshet
