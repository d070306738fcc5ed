#pragma once

#include <map>

#include "base/crash_note.h"
#include "base/disk.h"
#include "base/mutex.h"
#include "catalog/shared_store.h"

namespace freshet {

// Counts how often each background job has crashed a server, so that a job which would do so at
// every start is not started again. Jobs are known by the names of their JobScopes, and the counts
// are shared by a cluster's nodes. Thread-safe.
class JobCrashes {
 public:
  // `store` outlives it.
  explicit JobCrashes(SharedStore& store) : store_(store) {}
  JobCrashes(const JobCrashes&) = delete;
  JobCrashes& operator=(const JobCrashes&) = delete;
  ~JobCrashes();
  Status Load();

  // Counts the crash that ended this server's last run, and has the next one noted. If no job ended
  // that run, a job's single crash of this server is forgotten. Call it before any job starts.
  Status Watch(Disk& disk, const std::string& data_dir, int32_t server);

  // Fails with the reason if the job must not run. `remedy` is the command that runs it again.
  [[nodiscard]] Status Check(const std::string& job, std::string_view remedy) const;
  [[nodiscard]] bool empty() const;
  // For when a user starts the job again, or drops it.
  Status Forget(const std::string& job);

 private:
  struct Crash {
    bool operator==(const Crash&) const = default;

    int32_t server = 0;
    int32_t signal = 0;
    int64_t millis = 0;
  };

  Status Absorb(std::span<const MetaStore::Change> changes);
  Status Count(const CrashNote& note, int32_t server);

  SharedStore& store_;
  std::shared_ptr<File> note_file_;
  mutable Mutex mutex_;
  std::map<std::string, std::vector<Crash>> crashes_ GUARDED_BY(mutex_);  // By job, oldest first.
  SharedStore::Following following_;
};

}  // namespace freshet
