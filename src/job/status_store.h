#pragma once

#include <map>
#include <set>
#include <thread>

#include "base/mutex.h"
#include "catalog/shared_store.h"
#include "job/monitor.h"

namespace freshet::job {

// Keeps the jobs' errors and notices in the shared store, so that they outlive a restart and follow
// a job to another node. Thread-safe.
class StatusStore {
 public:
  // Followed by a job's name.
  static constexpr std::string_view kPrefix = "job-status/";

  // Call it before the others. `store` outlives it.
  Status Load(SharedStore& store);
  // From Start() on, a thread saves each change within moments. Stop() saves what is left.
  void Start();
  void Stop();
  // A test without that thread calls it itself.
  Status Save(bool at_once);

  std::shared_ptr<Monitor> MonitorOf(const std::string& job);
  // For a job that is not running. It then has no error, and just these notices, on all nodes.
  Status Reset(const std::string& job, std::span<const std::string> notices);
  // Removes the statuses of jobs that no longer exist.
  void Forget(const std::string& job);
  void Forget(std::string_view prefix, const std::function<bool(const std::string& job)>& gone);

 private:
  Status Absorb(std::span<const MetaStore::Change> changes);
  Status Commit(const std::string& job, std::optional<std::string> value) REQUIRES(saving_);

  SharedStore* store_ = nullptr;
  Mutex saving_;  // Held by Save(), and taken before `mutex_`.
  Mutex mutex_;
  std::map<std::string, std::shared_ptr<Monitor>> monitors_ GUARDED_BY(mutex_);
  std::set<std::string> stored_ GUARDED_BY(mutex_);  // One that has no monitor is to be removed.
  MetaStore::Change own_change_ GUARDED_BY(mutex_);  // The one that Save() is committing.
  SharedStore::Following following_;
  std::jthread saver_;
};

}  // namespace freshet::job
