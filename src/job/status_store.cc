#include "job/status_store.h"

#include <boost/scope/scope_exit.hpp>
#include <ranges>

#include "base/background.h"

namespace freshet::job {
namespace {

constexpr Millis kSavingPause{100};
constexpr Millis kPauseAfterFailedSave{5000};

std::string KeyOfStatus(const std::string& job) { return std::string(StatusStore::kPrefix) + job; }

}  // namespace

Status StatusStore::Load(SharedStore& store) {
  store_ = &store;
  following_ = TRY(store.Follow(std::string(kPrefix), std::bind_front(&StatusStore::Absorb, this)));
  return {};
}

void StatusStore::Start() {
  saver_ = std::jthread([this](const std::stop_token& stop) {
    // A full disk or an absent etcd is reported by others.
    while (!stop.stop_requested()) Sleep(Save(false) ? kSavingPause : kPauseAfterFailedSave, stop);
  });
}

void StatusStore::Stop() {
  saver_ = {};
  std::ignore = Save(true);
}

Status StatusStore::Absorb(std::span<const MetaStore::Change> changes) {
  const MutexLock lock(mutex_);
  for (const auto& [key, value] : changes) {
    const std::string job = key.substr(kPrefix.size());
    if (!value) {
      stored_.erase(job);
      if (monitors_.contains(job) && monitors_.at(job).use_count() == 1) monitors_.erase(job);
      continue;
    }
    stored_.insert(job);
    if (key == own_change_.key && value == own_change_.value) continue;
    // A status that is damaged is lost, and keeps no job from running.
    const Result<JobStatus> status = DecodeStatus(*value);
    if (!status && status.error().code == Errc::kNewerFormat)
      return std::unexpected(status.error());
    std::shared_ptr<Monitor>& monitor = monitors_[job];
    if (!monitor) monitor = std::make_shared<Monitor>();
    monitor->Restore(status.value_or({}));
  }
  return {};
}

Status StatusStore::Commit(const std::string& job, std::optional<std::string> value) {
  const MetaStore::Change change{KeyOfStatus(job), std::move(value)};
  const auto set_own = [this](MetaStore::Change own) {
    const MutexLock lock(mutex_);
    own_change_ = std::move(own);
  };
  set_own(change);
  const boost::scope::scope_exit committed([&] { set_own({}); });
  return store_->Commit({change}, SharedStore::Reach::kThisNode);
}

Status StatusStore::Save(bool at_once) {
  const MutexLock saving(saving_);
  std::vector<std::tuple<std::string, std::shared_ptr<Monitor>, JobStatus>> changed;
  std::vector<std::string> forgotten;
  {
    const MutexLock lock(mutex_);
    for (const auto& [job, monitor] : monitors_) {
      if (std::optional<JobStatus> status = monitor->TakeUnsaved(at_once))
        changed.emplace_back(job, monitor, *std::move(status));
    }
    std::ranges::set_difference(stored_, monitors_ | std::views::keys,
                                std::back_inserter(forgotten));
  }
  Status saved;
  for (const auto& [job, monitor, status] : changed) {
    if (saved) saved = Commit(job, EncodeStatus(status));
    if (!saved) monitor->MarkUnsaved();
  }
  for (const std::string& job : forgotten) {
    if (saved) saved = Commit(job, std::nullopt);
  }
  return saved;
}

std::shared_ptr<Monitor> StatusStore::MonitorOf(const std::string& job) {
  const MutexLock lock(mutex_);
  std::shared_ptr<Monitor>& monitor = monitors_[job];
  if (!monitor) monitor = std::make_shared<Monitor>();
  return monitor;
}

Status StatusStore::Reset(const std::string& job, std::span<const std::string> notices) {
  Monitor fresh;
  for (const std::string& notice : notices) fresh.AddNotice(notice);
  // A save that is under way has the status from before.
  const MutexLock saving(saving_);
  return store_->Commit({{KeyOfStatus(job), EncodeStatus(fresh.Get())}});
}

void StatusStore::Forget(const std::string& job) {
  const MutexLock lock(mutex_);
  monitors_.erase(job);
}

void StatusStore::Forget(std::string_view prefix,
                         const std::function<bool(const std::string& job)>& gone) {
  std::vector<std::string> jobs;
  MutexLock lock(mutex_);
  for (auto each = monitors_.lower_bound(std::string(prefix));
       each != monitors_.end() && each->first.starts_with(prefix); ++each)
    jobs.push_back(each->first);
  lock.Unlock();
  for (const std::string& job : jobs) {
    if (gone(job)) Forget(job);
  }
}

}  // namespace freshet::job
