#pragma once

#include <condition_variable>

#include "base/mutex.h"
#include "transaction/submission.h"

namespace freshet::transaction {

// Commits small transactions of the same tables as one, if they come while another is under way.
// They then share its messages and its syncs. Thread-safe.
class Combiner {
 public:
  // `attempt` tries once to commit several, as Submit() does.
  explicit Combiner(std::function<Submitted(Submission)> attempt) : attempt_(std::move(attempt)) {}

  // It calls `alone` if no other joins it, or if they are refused together, which says nothing of
  // this one.
  Status Commit(const Submission& own, const std::function<Status()>& alone);

 private:
  struct Group;
  struct Lane {
    int users = 0;
    int running = 0;
    std::shared_ptr<Group> open;  // It waits for those that are running.
    std::condition_variable idle;
  };

  const std::function<Submitted(Submission)> attempt_;
  Mutex mutex_;
  std::map<std::set<int64_t>, Lane> lanes_ GUARDED_BY(mutex_);  // By the tables.
};

}  // namespace freshet::transaction
