#include "lake/tiering/worker.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "base/background.h"
#include "base/crash_note.h"
#include "lake/guarded.h"
#include "lake/tiering/job_run.h"
#include "lake/tiering/records.h"

namespace freshet {

Worker::Worker(Coordinator& coordinator, const LakeConfigs& configs, Options options,
               const std::stop_token& stop)
    : coordinator_(coordinator), stop_(stop), tables_(configs, stop) {
  for (int32_t i = 0; i <= options.threads; ++i) {
    const Claim claim{i == 0 ? JobKind::kUpkeep : JobKind::kRound,
                      {std::from_range, configs | std::views::keys},
                      options.remote};
    threads_.emplace_back([this, claim] { Work(claim); });
  }
}

void Worker::Work(const Claim& claim) {
  constexpr Millis kRetryTime(1000);
  if (!claim.remote) LowerPriority();
  for (std::string complaint; !stop_.stop_requested();) {
    Result<std::optional<Job>> job = coordinator_.Take(claim);
    if (!job) {
      if (std::exchange(complaint, job.error().message) != job.error().message)
        spdlog::warn("cannot ask for work, and will try again: {}", complaint);
      Sleep(kRetryTime, stop_);
      continue;
    }
    complaint.clear();
    if (!*job) continue;
    const JobScope scope(TieringJob((*job)->table->id));
    JobRun run(coordinator_, tables_, **std::move(job), stop_);
    const Result<Outcome> outcome =
        Guarded([&] { return claim.kind == JobKind::kRound ? RunRound(run) : RunUpkeep(run); });
    // The server's own stop is no error of the table.
    if (!outcome && !claim.remote && stop_.stop_requested()) return;
    if (!outcome && claim.remote)
      spdlog::warn("tiering table {} failed: {}", run.table().path, outcome.error().message);
    // If the server does not hear it, the next round finds it in the lake.
    std::ignore = coordinator_.Finish(run.job().id, outcome);
  }
}

}  // namespace freshet
