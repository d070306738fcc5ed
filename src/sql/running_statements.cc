#include "sql/running_statements.h"

namespace freshet {
namespace {

void Stop(RunningStatements::Entry& entry, Errc code, std::string why) {
  if (!entry.reason) entry.reason = {code, std::move(why)};
  entry.stop.request_stop();
}

constexpr auto kStopping = "the server is stopping";

}  // namespace

RunningStatements::Ticket::Ticket(RunningStatements& owner, Entry entry) : owner_(owner) {
  const MutexLock lock(owner.mutex_);
  entry.id = ++owner.last_id_;
  entry.started = std::chrono::steady_clock::now();
  if (owner.closed_) Stop(entry, Errc::kBusy, kStopping);
  entry_ = owner.entries_.insert(owner.entries_.end(), std::move(entry));
  owner.changed_.notify_one();
}

RunningStatements::Ticket::~Ticket() {
  const MutexLock lock(owner_.mutex_);
  owner_.entries_.erase(entry_);
}

void RunningStatements::Ticket::Cancel() const {
  const MutexLock lock(owner_.mutex_);
  Stop(*entry_, Errc::kCancelled, "the statement was cancelled");
}

std::optional<Error> RunningStatements::Ticket::reason() const {
  const MutexLock lock(owner_.mutex_);
  return entry_->reason;
}

RunningStatements::RunningStatements()
    : watcher_([this](const std::stop_token& stop) { Watch(stop); }) {}

std::list<RunningStatements::Entry> RunningStatements::List() const {
  const MutexLock lock(mutex_);
  return entries_;
}

int64_t RunningStatements::started() const {
  const MutexLock lock(mutex_);
  return last_id_;
}

RunningStatements::Time::duration RunningStatements::LongestRunning() const {
  const MutexLock lock(mutex_);
  const auto oldest =
      std::ranges::find_if(entries_, [](const Entry& entry) { return entry.limit.has_value(); });
  return oldest == entries_.end() ? Time::duration()
                                  : std::chrono::steady_clock::now() - oldest->started;
}

void RunningStatements::Cancel(int64_t id) {
  const MutexLock lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.id == id) Stop(entry, Errc::kCancelled, "the statement was cancelled by KILL QUERY");
  }
}

void RunningStatements::CancelAll() {
  const MutexLock lock(mutex_);
  closed_ = true;
  for (Entry& entry : entries_) Stop(entry, Errc::kBusy, kStopping);
}

void RunningStatements::Watch(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  while (changed_.wait(lock, stop, [&]() REQUIRES(mutex_) { return !entries_.empty(); }) &&
         !stop.stop_requested()) {
    changed_.wait_for(lock, stop, Millis(50), [] { return false; });
    for (Entry& entry : entries_) {
      if (entry.limit && std::chrono::steady_clock::now() - entry.started > *entry.limit) {
        Stop(entry, Errc::kTimedOut,
             fmt::format("the statement passed its time limit of {} ms, which sql.timeout or SET "
                         "timeout gives",
                         entry.limit->count()));
      } else if (entry.output->Abandoned()) {
        Stop(entry, Errc::kCancelled, "the client has left");
      }
    }
  }
}

}  // namespace freshet
