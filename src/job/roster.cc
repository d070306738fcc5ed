#include "job/roster.h"

#include <ranges>

#include "base/json.h"

namespace freshet::job {
namespace {

constexpr Millis kSupervisionPause{100};

// The parts of a node's standing, of which each outweighs all later ones.
constexpr int kRunsIt = 4;
constexpr int kHasRunIt = 2;
constexpr int kOwnsIt = 1;

bool IsWanted(const Job& job) { return job.description().wanted == State::kRunning; }

// That of a job which no node has begun yet.
State StateAtRest(const Job& job) {
  return IsWanted(job) ? State::kStarting : job.description().wanted;
}

}  // namespace

Roster::Roster(Supervisor& supervisor, Kind kind)
    : supervisor_(supervisor),
      kind_(std::move(kind)),
      stored_(*supervisor.store().storage().shared, kind_.prefix) {}

Roster::~Roster() {
  serving_.reset();
  thread_ = {};
  for (Entry& entry : entries_ | std::views::values) entry.thread.request_stop();
  entries_.clear();
}

Status Roster::Load() {
  TRY(stored_.Load());
  const MutexLock lock(mutex_);
  TRY(Reconcile());
  // A kill may have come between the removal of a job and that of its status.
  std::set<std::string_view> names;
  for (const Entry& entry : entries_ | std::views::values)
    names.insert(entry.job->description().name);
  supervisor_.statuses().Forget(kind_.prefix,
                                [&](const std::string& name) { return !names.contains(name); });
  return {};
}

void Roster::Start() {
  {
    const MutexLock lock(mutex_);
    started_ = true;
    // The thread reports a failure.
    std::ignore = Reconcile();
  }
  serving_ = supervisor_.peers().Serve(
      kind_.plural, [this](std::string_view ids, const auto&) { return Tell(ids); });
  thread_ = std::jthread(std::bind_front(&Roster::Supervise, this));
}

void Roster::Supervise(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { wake_.release(); });
  for (; !stop.stop_requested(); std::ignore = wake_.try_acquire_for(kSupervisionPause)) {
    MutexLock lock(mutex_);
    const Status reconciled = Reconcile();
    lock.Unlock();
    supervisor_.store().background_errors().Report("running " + kind_.plural, reconciled);
    if (kind_.tend) kind_.tend(stop);
  }
}

Status Roster::Reconcile() {
  Status status;
  if (const auto stored = stored_.All(); stored != reconciled_) {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      if (stored->contains(entry->first)) {
        ++entry;
        continue;
      }
      const Handle gone = entry->second.job;
      entry = entries_.erase(entry);
      supervisor_.statuses().Forget(gone->description().name);
    }
    // One that cannot be read keeps no other from running.
    for (const auto& [id, newest] : *stored) {
      if (Status redefined = Redefine(id, newest); status) status = std::move(redefined);
    }
    wanted_.clear();
    for (Entry& entry : entries_ | std::views::values) {
      if (IsWanted(*entry.job)) wanted_.push_back(&entry);
    }
    std::ranges::sort(wanted_, {}, &Entry::generation);
    reconciled_ = status ? stored : nullptr;
  }
  if (started_) Place();
  return status;
}

Status Roster::Redefine(const std::string& id, const StoredJobs::Entry& newest) {
  const auto found = entries_.find(id);
  if (found != entries_.end() && found->second.generation == newest.generation) return {};
  const Handle previous = found == entries_.end() ? nullptr : found->second.job;
  const Handle job = TRY(kind_.make(newest.definition, previous));
  Entry& entry = entries_[id];
  entry.generation = newest.generation;
  if (job == previous) return {};
  entry.thread = {};
  const std::string& name = job->description().name;
  if (previous && previous->description().name != name)
    supervisor_.statuses().Forget(previous->description().name);
  entry.job = job;
  entry.monitor = supervisor_.statuses().MonitorOf(name);
  entry.monitor->SetState(StateAtRest(*job));
  // A user has asked for a fresh start.
  if (previous && IsWanted(*job) && Owns(*job)) entry.monitor->ClearError();
  return {};
}

void Roster::Place() {
  std::vector<Entry*> lost;
  std::vector<Entry*> waiting;
  size_t running = 0;
  for (Entry* entry : wanted_) {
    const bool launched = entry->thread.joinable();
    if (Owns(*entry->job) != launched) {
      (launched ? lost : waiting).push_back(entry);
    } else if (launched && entry->monitor->running()) {
      ++running;
    }
  }
  for (Entry* entry : lost) entry->thread.request_stop();
  for (Entry* entry : lost) {
    entry->thread = {};
    entry->monitor->SetState(State::kStarting);
  }
  for (Entry* entry : waiting) {
    if (running++ < kind_.most_at_once) Launch(*entry);
  }
}

void Roster::Launch(Entry& entry) {
  entry.monitor->Begin(supervisor_.peers().self());
  entry.thread =
      std::jthread([this, job = entry.job, monitor = entry.monitor](const std::stop_token& stop) {
        monitor->End(supervisor_.Run(*job, *monitor, stop));
        wake_.release();
      });
}

ServerId Roster::OwnerOf(const Job& job) const {
  return supervisor_.OwnerOf(stored_.KeyOf(job.description().id), job.home());
}

bool Roster::Owns(const Job& job) const {
  return supervisor_.Owns(stored_.KeyOf(job.description().id), job.home());
}

Status Roster::Put(const std::string& id, const std::optional<std::string>& definition,
                   const StoredJobs::WasRead& was_read) {
  TRY(stored_.Put(id, definition, was_read));
  return Settle(id);
}

Status Roster::Settle(const std::string& id) {
  MutexLock lock(mutex_);
  TRY(Reconcile());
  const ServerId owner = entries_.contains(id) ? OwnerOf(*entries_.at(id).job)
                                               : supervisor_.OwnerOf(stored_.KeyOf(id));
  lock.Unlock();
  // It answers once it has made the change. If it is gone, it runs nothing.
  if (owner != supervisor_.peers().self())
    std::ignore = supervisor_.peers().Ask(owner, kind_.plural, "[]", {});
  return {};
}

std::vector<Roster::Handle> Roster::All() {
  const MutexLock lock(mutex_);
  // Another node may have just changed them. The thread reports a failure.
  std::ignore = Reconcile();
  return {std::from_range, entries_ | std::views::values | std::views::transform(&Entry::job)};
}

Roster::Handle Roster::Find(const std::string& id) {
  const MutexLock lock(mutex_);
  std::ignore = Reconcile();
  return entries_.contains(id) ? entries_.at(id).job : nullptr;
}

Roster::Entry* Roster::EntryOf(const Handle& job) {
  const auto found = entries_.find(job->description().id);
  return found != entries_.end() && found->second.job == job ? &found->second : nullptr;
}

void Roster::RunHere(const Handle& job) {
  const MutexLock lock(mutex_);
  if (Entry* entry = EntryOf(job); entry != nullptr && !entry->thread.joinable()) Launch(*entry);
}

bool Roster::IsRunningHere(const Handle& job) {
  const MutexLock lock(mutex_);
  const Entry* entry = EntryOf(job);
  return entry != nullptr && entry->monitor->running();
}

void Roster::Halt(const Handle& job) {
  const MutexLock lock(mutex_);
  // One that has ended by itself stays as it has ended.
  if (Entry* entry = EntryOf(job); entry != nullptr && entry->monitor->running())
    entry->thread = {};
}

std::vector<Roster::Knowledge> Roster::Know(std::span<const Handle> jobs) {
  std::vector<Knowledge> known;
  MutexLock lock(mutex_);
  std::ignore = Reconcile();
  for (const Handle& job : jobs) {
    auto& [report, standing] = known.emplace_back(Report{.job = job, .owner = OwnerOf(*job)});
    const auto found = entries_.find(job->description().id);
    if (found == entries_.end()) continue;
    const Entry& entry = found->second;
    report.job = entry.job;
    report.status = entry.monitor->Get();
    if (entry.monitor->running()) standing += kRunsIt;
    if (entry.thread.joinable()) standing += kHasRunIt;
    if (Owns(*entry.job)) standing += kOwnsIt;
  }
  lock.Unlock();
  for (auto& [report, standing] : known) {
    if (standing > 0) report.figures = report.job->Figures();
  }
  return known;
}

Result<std::string> Roster::Tell(std::string_view ids) {
  const Json asked = Json::parse(ids, nullptr, false);
  if (!asked.is_array()) return Fail(Errc::kMalformed, "a message between nodes is malformed");
  const std::set<Json> wanted(asked.begin(), asked.end());
  std::vector<Handle> jobs = All();
  std::erase_if(jobs, [&](const Handle& job) { return !wanted.contains(job->description().id); });
  Json told = Json::object();
  for (const auto& [report, standing] : Know(jobs)) {
    if (standing == 0) continue;
    told[report.job->description().id] = {{"standing", standing},
                                          {"status", EncodeStatus(report.status)},
                                          {"figures", report.figures}};
  }
  return Dump(told);
}

std::vector<Roster::Report> Roster::OwnReports(std::span<const Handle> jobs) {
  std::vector<Report> reports;
  for (auto& [report, standing] : Know(jobs)) {
    if (standing > 0) reports.push_back(std::move(report));
  }
  return reports;
}

std::vector<Roster::Report> Roster::Reports(std::span<const Handle> jobs) {
  std::vector<Knowledge> known = Know(jobs);
  Json ids = Json::array();
  for (const auto& [report, standing] : known) {
    if (standing < kHasRunIt) ids.push_back(report.job->description().id);
  }
  const auto answers = ids.empty() ? std::map<ServerId, std::string>()
                                   : supervisor_.peers().AskOthers(kind_.plural, Dump(ids));
  for (const std::string& answer : answers | std::views::values) {
    const Json told = Json::parse(answer);
    for (auto& [report, standing] : known) {
      const auto other = told.find(report.job->description().id);
      if (other == told.end() || other->at("standing").get<int>() <= standing) continue;
      standing = other->at("standing");
      report.status = DecodeStatus(other->at("status").get<std::string>()).value_or(report.status);
      report.figures = other->at("figures");
    }
  }
  std::vector<Report> reports;
  for (auto& [report, standing] : known) {
    if (standing == 0 && report.status.active()) {
      report.status.state = State::kRetrying;
      report.status.error = {"the node that has it does not answer",
                             supervisor_.store().storage().clock.Now()};
    }
    reports.push_back(std::move(report));
  }
  return reports;
}

}  // namespace freshet::job
