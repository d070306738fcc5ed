#include "cluster/etcd/mirror.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "base/background.h"

namespace freshet::cluster {
namespace {

constexpr Millis kLongestLag{3000};

// From a map by key.
std::vector<Etcd::Entry> Under(const std::map<std::string, Etcd::Entry>& entries,
                               const std::string& prefix) {
  std::vector<Etcd::Entry> found;
  for (auto next = entries.lower_bound(prefix);
       next != entries.end() && next->first.starts_with(prefix); ++next)
    found.push_back(next->second);
  return found;
}

}  // namespace

Result<std::shared_ptr<Mirror>> Mirror::Open(std::unique_ptr<Etcd> etcd,
                                             const std::function<bool()>& interrupted) {
  std::shared_ptr<Mirror> mirror(new Mirror(std::move(etcd)));
  for (bool told = false;; std::this_thread::sleep_for(Millis(200))) {
    const Status loaded = mirror->Reload();
    if (loaded) break;
    if (loaded.error().code != Errc::kBusy || interrupted()) return std::unexpected(loaded.error());
    if (!std::exchange(told, true)) spdlog::warn("waiting for {}", loaded.error().message);
  }
  mirror->thread_ = std::jthread(std::bind_front(&Mirror::Run, mirror.get()));
  return mirror;
}

void Mirror::Run(const std::stop_token& stop) {
  while (!stop.stop_requested() && CheckSound()) {
    const Status ended = etcd_->Watch(revision_, stop, std::bind_front(&Mirror::Absorb, this));
    if (ended || ended.error().code != Errc::kOffsetOutOfRange || !Reload())
      Sleep(Millis(50), stop);
  }
}

Status Mirror::Reload() {
  Etcd::Snapshot all = TRY(etcd_->Load());
  std::unique_lock lock(mutex_);
  std::map<std::string, Etcd::Entry> gone = entries_;
  lock.unlock();
  std::erase_if(all.entries, [&](const Etcd::Entry& entry) {
    const auto known = gone.extract(entry.key);
    return known && known.mapped().modified == entry.modified;
  });
  for (const std::string& key : gone | std::views::keys) all.entries.push_back({key});
  return Absorb(std::move(all));
}

Status Mirror::Absorb(Etcd::Snapshot changes) {
  std::map<std::string, Etcd::Entry> last;
  for (Etcd::Entry& entry : changes.entries) last[std::string(entry.key)] = std::move(entry);
  const std::scoped_lock lock(mutex_);
  for (const auto& [prefix, follower] : followers_) {
    if (const auto own = Under(last, prefix); !own.empty()) sound_ = follower(own);
    if (sound_) continue;
    spdlog::error("this node can no longer follow its cluster: {}", sound_.error().message);
    return sound_;
  }
  for (auto& [key, entry] : last) {
    newest_ = std::max(newest_, entry.modified);
    if (entry.value) {
      entries_[key] = std::move(entry);
    } else {
      entries_.erase(key);
    }
  }
  revision_ = changes.revision;
  advanced_.notify_all();
  return {};
}

Result<Mirror::Following> Mirror::Follow(std::string prefix, Follower follower) {
  const std::scoped_lock lock(mutex_);
  TRY(follower(Under(entries_, prefix)));
  const auto entry = followers_.emplace(followers_.end(), std::move(prefix), std::move(follower));
  return Following(this, [this, entry](const void*) {
    const std::scoped_lock leaving(mutex_);
    followers_.erase(entry);
  });
}

Etcd::Entry Mirror::Find(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? Etcd::Entry{key} : found->second;
}

int64_t Mirror::newest() const {
  const std::scoped_lock lock(mutex_);
  return newest_;
}

Status Mirror::Await(int64_t revision) const {
  if (revision_ >= revision) return {};
  std::unique_lock lock(mutex_);
  if (advanced_.wait_for(lock, kLongestLag, [&] { return revision_ >= revision; })) return {};
  return Fail(Errc::kBusy, "this node has not heard from etcd of revision {}", revision);
}

Result<bool> Mirror::Commit(std::span<const Etcd::Transaction> transactions) {
  const int64_t revision = TRY(etcd_->Commit(transactions));
  TRY(Await(revision));
  return revision > 0;
}

Status Mirror::CheckSound() const {
  const std::scoped_lock lock(mutex_);
  return sound_;
}

}  // namespace freshet::cluster
