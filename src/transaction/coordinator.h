#pragma once

#include "base/mutex.h"
#include "transaction/commit_log.h"

namespace freshet::transaction {

// Serves the commit logs that this node leads. Thread-safe.
class Coordinator {
 public:
  explicit Coordinator(const Context& context);

  // Only one thread at a time may call these two. The first applies the records whose origin has
  // gone or given up.
  Status FinishAbandoned();
  Status Settle();
  // Fails with kBusy if a log has a record that is not finished.
  Status CheckFinished();

 private:
  Result<std::shared_ptr<CommitLog>> Find(const BucketId& log);
  // Goes on after a failure, and returns the first.
  Status ForEachLed(const std::function<Status(CommitLog&)>& work);

  Status AnswerCommit(pb::Commitment request, pb::Decision& response, Peers::Held& held);
  static Status AnswerFinished(const Nothing& request, Nothing& response, Peers::Held& held);
  Status AnswerInquiry(const pb::Inquiry& request, pb::Outcome& response, Peers::Held& held);
  Status AnswerSurvey(const pb::Survey& request, pb::LogStates& response, Peers::Held& held);

  const Context context_;
  Mutex opening_;  // Taken before `mutex_`.
  Mutex mutex_;
  std::map<BucketId, std::shared_ptr<CommitLog>> logs_ GUARDED_BY(mutex_);
  const std::vector<Peers::Serving> serving_;
};

// The state of every commit log, with the unfinished records that have any of those buckets. Does
// not wait for a failover, but fails with kNotLeader.
Result<std::vector<pb::LogStates::State>> SurveyLogs(Peers& peers,
                                                     std::span<const BucketId> buckets);

// Has the leaders of a committed transaction's buckets write its parts, and waits until those are
// committed. Returns why a part can never be written, if one cannot.
Result<std::optional<std::string>> ApplyAtLeaders(Peers& peers, const pb::Application& application,
                                                  std::span<const BucketId> buckets);

}  // namespace freshet::transaction
