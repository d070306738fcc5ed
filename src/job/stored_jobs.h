#pragma once

#include <map>

#include "base/mutex.h"
#include "catalog/shared_store.h"

namespace freshet::job {

// The definitions of one kind of background job, as the shared store has them. Thread-safe.
class StoredJobs {
 public:
  struct Entry {
    std::string definition;
    // It changes each time that the job is stored, even as it was. That asks for a fresh start.
    int64_t generation = 0;
  };
  using Entries = std::map<std::string, Entry>;  // By name.

  // `store` outlives it.
  StoredJobs(SharedStore& store, std::string prefix) : store_(store), prefix_(std::move(prefix)) {}

  Status Load() {
    following_ = TRY(store_.Follow(prefix_, [this](std::span<const MetaStore::Change> changes) {
      auto next = std::make_shared<Entries>(*All());
      for (const auto& [key, value] : changes) {
        next->erase(key.substr(prefix_.size()));
        if (value) (*next)[key.substr(prefix_.size())] = {*value, ++generation_};
      }
      const MutexLock lock(mutex_);
      entries_ = std::move(next);
      return Status();
    }));
    return {};
  }

  [[nodiscard]] std::shared_ptr<const Entries> All() const {
    const MutexLock lock(mutex_);
    return entries_;
  }
  // It is also the job's name among the nodes.
  [[nodiscard]] std::string KeyOf(std::string_view name) const {
    return fmt::format("{}{}", prefix_, name);
  }
  // Says whether a stored definition is the one that the caller has read.
  using WasRead = std::function<bool(const std::string& definition)>;
  // None removes it. Fails with kConflict if another node has changed it since it was read. A null
  // `was_read` expects none to be stored.
  Status Put(const std::string& name, const std::optional<std::string>& definition,
             const WasRead& was_read) {
    return store_.Update([&](SharedStore::Changes& changes) -> Status {
      const auto all = All();
      const auto stored = all->find(name);
      const bool unchanged = stored == all->end()
                                 ? was_read == nullptr
                                 : was_read != nullptr && was_read(stored->second.definition);
      if (!unchanged)
        return Fail(Errc::kConflict, "{:?} has just been changed through another node", name);
      changes = {{KeyOf(name), definition}};
      return {};
    });
  }

 private:
  SharedStore& store_;
  const std::string prefix_;
  int64_t generation_ = 0;
  mutable Mutex mutex_;
  std::shared_ptr<const Entries> entries_ GUARDED_BY(mutex_) = std::make_shared<Entries>();
  SharedStore::Following following_;
};

}  // namespace freshet::job
