#include "cdc/pipeline.h"

#include "cdc/run/attempt.h"
#include "cdc/secrets.h"

namespace freshet::cdc {
namespace {

Status PrintToOutput(std::string_view lines) {
  std::ignore = std::fwrite(lines.begin(), 1, lines.size(), stdout);
  std::ignore = std::fflush(stdout);
  return {};
}

bool IsSameButForState(Definition a, const Definition& b) {
  a.desired_state = b.desired_state;
  return a.Encode() == b.Encode();
}

job::Job::Description JobOf(const Definition& definition) {
  using enum job::State;
  return {.id = definition.name,
          .name = definition.job(),
          .title = fmt::format("pipeline {:?}", definition.name),
          .remedy = "`freshet pipeline resume`",
          .wanted = std::array{kRunning, kStopped,
                               kFinished}[std::to_underlying(definition.desired_state)]};
}

}  // namespace

job::StoredJobs::WasRead ExpectingPipeline(const Definition& read) {
  return [&read](const std::string& stored) {
    const Result<Definition> definition = Definition::Decode(stored);
    return definition && IsSameButForState(*definition, read);
  };
}

Report Report::Of(const job::Roster::Report& told) {
  Report report{.pipeline = std::static_pointer_cast<Pipeline>(told.job),
                .status = told.status,
                .figures = told.figures.empty() ? Figures() : Figures::Decode(told.figures)};
  using enum State;
  report.state = std::array{kStarting, report.figures.phase, kRetrying, kStopped, kFinished,
                            kFailed}[std::to_underlying(told.status.state)];
  report.figures.writers.resize(report.pipeline->spec().parallelism);
  if (told.status.state != job::State::kRunning) report.figures.lag.reset();
  return report;
}

Pipeline::Pipeline(Sql& sql, job::StoredJobs& stored, Definition definition, Spec spec,
                   const Pipeline* previous)
    : Job(JobOf(definition)),
      sql_(sql),
      stored_(stored),
      definition_(std::move(definition)),
      spec_(std::move(spec)),
      print_(PrintToOutput) {
  if (previous != nullptr && previous->description().wanted != job::State::kFinished &&
      IsSameButForState(previous->definition_, definition_)) {
    monitor_ = previous->monitor_;
    return;
  }
  monitor_ = std::make_shared<Monitor>(
      definition_.name, sql.backend().supervisor.statuses().MonitorOf(definition_.job()));
  monitor_->Update([&](cdc::Figures& figures) { figures.writers.resize(spec_.parallelism); });
}

Result<job::Next> Pipeline::Run(const job::Attempt& attempt) {
  TRY(CheckSecretsGiven(definition_.name, spec_));
  if (attempt.first) following_ = {};
  following_.uncommitted = 0;
  const SinkContext context{sql_.backend(), spec_,        definition_.owner, *monitor_,
                            print_,         attempt.stop, attempt.claim};
  const Status status = OpenSource(spec_, attempt.stop).and_then([&](const auto& source) {
    return Attempt(sql_, *source, context, definition_.id, following_);
  });
  if (attempt.stop.stop_requested() || (status && !spec_.bounded())) return job::Next::kAgain;
  if (status) {
    Definition finished = definition_;
    finished.desired_state = Definition::DesiredState::kFinished;
    TRY(stored_.Put(finished.name, finished.Encode(), ExpectingPipeline(finished)));
    return job::Next::kDone;
  }
  // A table that has been dropped from the sink is made again.
  if (IsDrop(status.error())) return Fail(Errc::kConflict, "{}", status.error().message);
  if (MayPass(status.error()) || following_.uncommitted == 0 || following_.most_together == 1 ||
      spec_.sink.Text("type") != "fluss")
    return std::unexpected(status.error());
  // Smaller commits bring the tables as close to the fault as they can come.
  following_.most_together = (std::min(following_.uncommitted, following_.most_together) + 1) / 2;
  return job::Next::kAgain;
}

}  // namespace freshet::cdc
