#include "job/supervisor.h"

#include <spdlog/spdlog.h>

#include "base/background.h"

namespace freshet::job {
namespace {

constexpr Millis kFirstPause{100};
constexpr Millis kLongestPause{5000};

}  // namespace

Millis Backoff(int failures, Millis first, Millis longest) {
  return std::min(first * (1 << std::clamp(failures - 1, 0, 20)), longest);
}

ServerId Supervisor::OwnerOf(std::string_view key, ServerId home) const {
  return home != kNobody && peers_.IsMember(home) ? home : peers_.OwnerOf(key);
}

bool Supervisor::Owns(std::string_view key, ServerId home) const {
  return OwnerOf(key, home) == peers_.self() && peers_.topology().CheckMember();
}

size_t Supervisor::RoomFor(uint64_t bytes_each) const {
  return store_.storage().budget.total_bytes / bytes_each;
}

Status Supervisor::Retire(const Job& job) {
  TRY(store_.storage().crashes->Forget(job.description().name));
  return transactions_.Unclaim(job.description().name);
}

State Supervisor::Run(Job& job, Monitor& monitor, const std::stop_token& stop) {
  const Job::Description& description = job.description();
  const Storage& storage = store_.storage();
  const JobScope scope(description.name);
  int failures = 0;
  for (bool first = true; !stop.stop_requested();) {
    const auto began = std::chrono::steady_clock::now();
    const Result<Next> next = [&]() -> Result<Next> {
      TRY(storage.crashes->Check(description.name, description.remedy));
      std::vector<Marker> claim = TRY(transactions_.Claim(description.name));
      return job.Run({stop, std::move(claim), monitor, std::exchange(first, false)});
    }();
    if (stop.stop_requested()) break;
    if (next == Next::kDone) return State::kFinished;
    if (next) continue;

    const Error& error = next.error();
    const bool is_new = monitor.NoteError({error.message, storage.clock.Now()});
    if (!MayPass(error)) {
      if (const Status ended = job.GiveUp(error); ended || !MayPass(ended.error())) {
        spdlog::error("{} has failed: {}", description.title, error.message);
        return State::kFailed;
      }
    }
    if (is_new) spdlog::warn("{} will try again: {}", description.title, error.message);
    if (std::chrono::steady_clock::now() - began > kLongestPause) failures = 0;
    const Millis pause = Backoff(++failures, kFirstPause, kLongestPause);
    monitor.SetState(State::kRetrying, storage.clock.Now() + pause);
    Sleep(pause, stop);
  }
  return State::kStopped;
}

}  // namespace freshet::job
