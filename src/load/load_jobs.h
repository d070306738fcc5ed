#pragma once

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
  // Oldest first.
  std::vector<LoadRecord> List(const std::string& database);

 private:
  // What a job that is being submitted through this node starts with.
  struct Submission {
    std::shared_ptr<const LoadRequest> request;
    std::unique_ptr<Labels::Claim> label;
  };

  Result<job::Roster::Handle> MakeLoad(const std::string& stored,
                                       const job::Roster::Handle& previous);
  // Null if there is none.
  std::shared_ptr<RunningLoad> Find(int64_t id);
  // Answers another node's RunningLoad::ShareRequest().
  Result<std::string> ExchangeRequest(std::string_view message);

  Loads& loads_;
  LoadRecords records_;
  std::mutex mutex_;
  std::map<int64_t, Submission> submissions_;
  job::Roster roster_;
  Peers::Serving serving_;
};

}  // namespace freshet
