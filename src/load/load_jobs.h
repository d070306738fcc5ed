#pragma once

#include "base/mutex.h"
#include "load/running_load.h"

namespace freshet {

// The jobs of LOAD LABEL. Each node runs some of them, a few at a time. Thread-safe.
class LoadJobs {
 public:
  // `loads` outlives it.
  explicit LoadJobs(Loads& loads);
  Status Open();
  void Start();

  Status Submit(LoadStatement statement);
  // Returns false if it has ended, or has been committed.
  Result<bool> Cancel(int64_t id);
  // Oldest first. One that is being tried again has the reason as its error.
  std::vector<LoadRecord> List(const std::string& database);

 private:
  Result<job::Roster::Handle> MakeLoad(const std::string& stored,
                                       const job::Roster::Handle& previous);
  // Null if there is none.
  std::shared_ptr<RunningLoad> Find(int64_t id);
  // Gets the requests that this node has missed, as it may yet have to run their jobs.
  void FetchRequests(const std::stop_token& stop);
  // The message is a job's id and a blank, and then its request. Without one it asks for that.
  Result<std::string> ExchangeRequest(std::string_view message);

  Loads& loads_;
  LoadRecords& records_;
  Mutex mutex_;
  // Those of the jobs that are being submitted through this node.
  std::map<int64_t, std::shared_ptr<const JobRequest>> submissions_ GUARDED_BY(mutex_);
  job::Roster roster_;
  Peers::Serving serving_;
};

}  // namespace freshet
