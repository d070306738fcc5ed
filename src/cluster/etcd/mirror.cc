#include "cluster/etcd/mirror.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "base/background.h"
#include "cluster/etcd/history.h"

namespace freshet::cluster {
namespace {

constexpr Millis kLongestLag{3000};

Error EtcdWasRestored() {
  return {Errc::kBusy,
          "etcd has been restored from a snapshot; restart all nodes, which then give it its later "
          "changes back"};
}

}  // namespace

Result<std::shared_ptr<Mirror>> Mirror::Open(std::unique_ptr<Etcd> etcd,
                                             std::unique_ptr<SavedCopy> saved) {
  std::shared_ptr<Mirror> mirror(new Mirror(std::move(etcd), std::move(saved)));
  TRY(mirror->Reload());
  mirror->thread_ = std::jthread(std::bind_front(&Mirror::Run, mirror.get()));
  return mirror;
}

Status Mirror::StartSaving() {
  const MutexLock absorbing(absorbing_);
  TRY(saved_->ReplaceAll(settled_entries()));
  saving_ = true;
  return {};
}

void Mirror::Run(const std::stop_token& stop) {
  const auto absorb = [this](Etcd::Snapshot watched) {
    EtcdEntries changes = ByKey(std::move(watched.entries));
    if (Under(changes, kRecoveryPrefix).empty())
      return Absorb(std::move(changes), watched.revision);
    const MutexLock lock(mutex_);
    return GiveUp(EtcdWasRestored());
  };
  const auto goes_on = [&] { return !stop.stop_requested() && CheckSound(); };
  while (goes_on()) {
    std::ignore = etcd_->Watch(revision_, stop, absorb);
    // The next connection may be to an etcd that has been compacted or restored meanwhile.
    do {
      Sleep(Millis(50), stop);
    } while (goes_on() && !Reload());
  }
}

Status Mirror::Reload() {
  Etcd::Snapshot all = TRY(etcd_->Load());
  EtcdEntries changes = ByKey(std::move(all.entries));
  TRY(CheckNotRestored(changes, all.revision));
  MutexLock absorbing(absorbing_);
  for (const auto& [key, known] : settled_entries()) {
    const auto [present, gone] = changes.try_emplace(key, key);
    if (!gone && present->second.modified == known.modified) changes.erase(present);
  }
  absorbing.Unlock();
  return Absorb(std::move(changes), all.revision);
}

Status Mirror::CheckNotRestored(const EtcdEntries& present, int64_t revision) {
  const MutexLock absorbing(absorbing_);
  const History own = History::Of(settled_entries());
  const History etcds = History::Of(present);
  const bool recovered = revision_ > 0 && etcds.generation > own.generation;
  const bool recovering = !Under(present, etcds.recovery_prefix()).empty();
  if (!recovered && !recovering) {
    if (!own.IsAheadOf(etcds) && revision >= newest_) return {};
    // This stops the nodes that cannot tell by themselves, such as one that has long been down.
    const Etcd::Transaction alarm = etcds.SetRecoveryKey("needed", "");
    if (IsSameCluster(settled_entries(), present).value_or(false))
      std::ignore = etcd_->Commit({&alarm, 1}, {});
  }
  const MutexLock lock(mutex_);
  return GiveUp(EtcdWasRestored());
}

Status Mirror::Absorb(EtcdEntries changes, int64_t revision) {
  const MutexLock absorbing(absorbing_);
  if (saving_) saved_->Apply(changes);
  const MutexLock lock(mutex_);
  for (const auto& [prefix, follower] : followers_) {
    const std::vector<Etcd::Entry> own = Under(changes, prefix);
    if (const Status told = own.empty() ? Status() : follower(own); !told)
      return GiveUp(told.error());
  }
  for (auto& [key, entry] : changes) {
    newest_ = std::max(newest_.load(), entry.modified);
    if (entry.value) {
      entries_[key] = std::move(entry);
    } else {
      entries_.erase(key);
    }
  }
  revision_ = revision;
  advanced_.notify_all();
  return {};
}

Status Mirror::GiveUp(Error why) {
  spdlog::error("this node can no longer follow its cluster: {}", why.message);
  return sound_ = std::unexpected(std::move(why));
}

Result<Mirror::Following> Mirror::Follow(std::string prefix, Follower follower) {
  const MutexLock lock(mutex_);
  TRY(follower(Under(entries_, prefix)));
  const auto entry = followers_.emplace(followers_.end(), std::move(prefix), std::move(follower));
  return Following(this, [this, entry](const void*) {
    const MutexLock leaving(mutex_);
    followers_.erase(entry);
  });
}

Etcd::Entry Mirror::Find(const std::string& key) const {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? Etcd::Entry{key} : found->second;
}

int64_t Mirror::newest() const {
  const MutexLock lock(mutex_);
  return newest_;
}

Status Mirror::Await(int64_t revision) const {
  if (revision_ >= revision) return {};
  MutexLock lock(mutex_);
  if (advanced_.wait_for(lock, kLongestLag, [&] { return revision_ >= revision; })) return {};
  return Fail(Errc::kBusy, "this node has not heard from etcd of revision {}", revision);
}

Result<int64_t> Mirror::Submit(std::span<const Etcd::Transaction> transactions) {
  if (transactions.empty()) return 0;
  MutexLock lock(mutex_);
  TRY(sound_);
  Etcd::Transaction envelope{.changes = {{saved_->stamp(), ""}}};
  // An etcd that has lost any change has lost the newest.
  if (const std::vector<Etcd::Entry> stamps = Under(entries_, kStampPrefix); !stamps.empty()) {
    const Etcd::Entry last = std::ranges::max(stamps, {}, &Etcd::Entry::modified);
    envelope.conditions = {{last.key, Etcd::Condition::Field::kModifiedSince, last.modified}};
  }
  lock.Unlock();
  return etcd_->Commit(transactions, envelope).transform_error([](const Error& error) {
    return error.code == Errc::kConflict ? EtcdWasRestored() : error;
  });
}

Result<bool> Mirror::Commit(std::span<const Etcd::Transaction> transactions) {
  const int64_t revision = TRY(Submit(transactions));
  TRY(Await(revision));
  return revision > 0;
}

Status Mirror::CheckSound() const {
  const MutexLock lock(mutex_);
  return sound_;
}

}  // namespace freshet::cluster
