#include "cdc/pipeline.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "base/background.h"
#include "cdc/run/attempt.h"
#include "cdc/secrets.h"

namespace freshet::cdc {
namespace {

constexpr Millis kFirstPause{100};
constexpr Millis kLongestPause{5000};

}  // namespace

Pipeline::Pipeline(Sql& sql, Definition definition, Spec spec)
    : sql_(sql),
      definition_(std::move(definition)),
      spec_(std::move(spec)),
      monitor_(definition_.name) {
  monitor_.Update([&](Report& report) {
    if (definition_.desired_state == Definition::DesiredState::kFinished)
      report.state = State::kFinished;
    report.writers.resize(spec_.parallelism);
  });
}

void Pipeline::Start(Printer print, std::function<Status()> finished) {
  monitor_.Update([&](Report& report) {
    report.state = State::kStarting;
    report.server = sql_.node().storage().settings.server_id;
    report.error.clear();
  });
  thread_ = std::jthread([this, print = std::move(print),
                          finished = std::move(finished)](const std::stop_token& stop) {
    Status status = Run(print, stop);
    const bool stopped = stop.stop_requested();
    if (status && !stopped) status = finished();
    if (!status)
      spdlog::error("pipeline {:?} has failed: {}", definition_.name, status.error().message);
    monitor_.Update([&](Report& report) {
      report.state = stopped ? State::kStopped : State::kFinished;
      report.error = status ? "" : status.error().message;
      if (!status) report.state = State::kFailed;
      report.next_attempt.reset();
      report.lag.reset();
    });
  });
}

void Pipeline::Adopt(Report told) {
  monitor_.Update([&](Report& report) {
    // Those of its submission are known only here.
    for (const Report::Notice& own : report.notices | std::views::reverse) {
      if (!std::ranges::contains(told.notices, own.text, &Report::Notice::text))
        told.notices.insert(told.notices.begin(), own);
    }
    report = std::move(told);
  });
}

void Pipeline::Stop(bool wait) {
  thread_.request_stop();
  if (wait && thread_.joinable()) thread_.join();
}

Status Pipeline::Run(const Printer& print, const std::stop_token& stop) {
  TRY(CheckSecretsGiven(definition_.name, spec_));
  Node& node = sql_.node();
  TRY(node.storage().crashes->Check(definition_.job(), "`freshet pipeline resume`"));
  const JobScope scope(definition_.job());
  SinkContext context{node, spec_, definition_.owner, monitor_, print, stop};
  Following following;
  for (Millis pause = kFirstPause;;) {
    const auto began = std::chrono::steady_clock::now();
    following.uncommitted = 0;
    const Status status = OpenSource(spec_, stop).and_then([&](const auto& source) -> Status {
      context.claim = TRY(node.transactions().Claim(definition_.job()));
      return Attempt(sql_, *source, context, definition_.id, following);
    });
    if (stop.stop_requested() || (status && spec_.bounded())) return {};
    if (status) continue;
    // A table that has been dropped from the sink is made again.
    if (!MayPass(status.error()) && !IsDrop(status.error())) {
      // Smaller commits bring the tables as close to the fault as they can come.
      if (following.uncommitted == 0 || following.most_together == 1 ||
          spec_.sink.Text("type") != "fluss")
        return status;
      following.most_together = (std::min(following.uncommitted, following.most_together) + 1) / 2;
      continue;
    }
    if (std::chrono::steady_clock::now() - began > kLongestPause) pause = kFirstPause;
    monitor_.Update([&](Report& report) {
      if (report.error != status.error().message)
        spdlog::warn("pipeline {:?} will try again: {}", definition_.name, status.error().message);
      report.state = State::kRetrying;
      report.error = status.error().message;
      report.next_attempt = node.storage().clock.Now() + pause;
      report.lag.reset();
    });
    Sleep(pause, stop);
    pause = std::min(pause * 2, kLongestPause);
  }
}

}  // namespace freshet::cdc
