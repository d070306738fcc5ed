#include "catalog/shared_store.h"

#include <list>
#include <ranges>

#include "base/mutex.h"

namespace freshet {
namespace {

class UnsharedStore final : public SharedStore {
 public:
  explicit UnsharedStore(MetaStore& store) : store_(store) {}

  Result<Following> Follow(std::string prefix, Follower follower) override {
    const MutexLock lock(mutex_);
    Changes present;
    for (auto& [key, value] : TRY(store_.Scan(prefix)))
      present.emplace_back(std::move(key), std::move(value));
    TRY(follower(present));
    const auto entry = followers_.emplace(followers_.end(), std::move(prefix), std::move(follower));
    return Following(this, [this, entry](const void*) {
      const MutexLock leaving(mutex_);
      followers_.erase(entry);
    });
  }

  Status Update(const std::function<Status(Changes&)>& plan, Reach /*reach*/) override {
    const MutexLock lock(mutex_);
    Changes changes;
    TRY(plan(changes));
    if (changes.empty()) return {};
    TRY(store_.Commit(changes));
    for (const auto& [prefix, follower] : followers_) {
      const auto followed = [&](const auto& change) { return change.key.starts_with(prefix); };
      const Changes own(std::from_range, changes | std::views::filter(followed));
      if (!own.empty()) TRY(follower(own));
    }
    return {};
  }

  [[nodiscard]] int32_t CountServers() const override { return 1; }

 private:
  MetaStore& store_;
  Mutex mutex_;
  std::list<std::pair<std::string, Follower>> followers_ GUARDED_BY(mutex_);
};

}  // namespace

bool SharedStore::IsShared(std::string_view key) {
  return std::ranges::any_of(kPrefixes,
                             [&](const char* prefix) { return key.starts_with(prefix); });
}

Result<MetaStore::Entries> SharedStore::Scan(std::string prefix) {
  std::optional<MetaStore::Entries> found;
  TRY(Follow(std::move(prefix), [&](std::span<const MetaStore::Change> changes) {
    // A change may come before it has stopped following.
    if (found) return Status();
    found.emplace();
    for (const auto& [key, value] : changes) {
      if (IsShared(key)) found->emplace_back(key, *value);
    }
    return Status();
  }));
  return *std::move(found);
}

std::unique_ptr<SharedStore> ShareWithNobody(MetaStore& store) {
  return std::make_unique<UnsharedStore>(store);
}

}  // namespace freshet
