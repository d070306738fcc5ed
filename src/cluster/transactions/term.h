#pragma once

#include <condition_variable>
#include <list>

#include "cluster/transactions/delivery.h"
#include "table/turns.h"

namespace freshet::cluster {

// This node's committing of the whole cluster's transactions, for one stretch of the commit log.
// Thread-safe.
//
// A record that cannot be applied is stalled. Until it has been, whatever needs its tables or its
// markers waits. Those that the last leader may not have finished start out that way.
class Term {
 public:
  // `calls` outlives it. It does not wait for a failover.
  static Result<std::shared_ptr<Term>> Begin(Calls& calls, LedBucket led);

  CommitLog& log() { return log_; }

  // Keeps the log from now on while the result exists. There is one at a time for a transaction.
  Result<Bucket::Hold> Open(int64_t transaction);
  // Whether it has a record from there on. Fails with kUnfinished if that stays unapplied.
  Result<bool> IsCommitted(int64_t transaction, Offset since);
  // Only after kNotLeader can it be in doubt.
  Status Commit(pb::Commitment request);

  // No transaction is partly in those tables' logs while the result exists, and the term lasts.
  Result<Bucket::Hold> HoldTurn(const std::set<TableId>& tables);
  Result<std::optional<std::string>> FindMarker(std::string_view key);

  // Only one thread may call these two. The first tries the stalled records again.
  Status Finish();
  Status Settle();
  [[nodiscard]] Transactions::Unsettled unsettled() const;

 private:
  struct Job {
    pb::Record record;
    Status outcome;
  };
  struct Unfinished {
    Offset record{};  // No later than that.
    Offset parts{};
    Timestamp time;
  };

  Term(Calls& calls, LedBucket led) : calls_(calls), log_(calls.context.node, std::move(led)) {}

  Result<std::optional<std::string>> LookUp(std::string_view key, Millis patience);
  // `done` is called under `mutex_`. Returns whether it came to hold in time.
  Result<bool> Await(Lease::Time deadline, const std::function<bool()>& done);
  Status AwaitUnstalled(Lease::Time deadline, const std::set<TableId>& locks);
  // Outside any transaction.
  Status StoreSettled(Offset settled);
  Status CheckExpected(const pb::Commitment& request);
  void CommitTogether(std::span<Job* const> jobs, Delivery& delivery);
  // These need `mutex_`. The second gives the first part that this term or the next may read.
  void NoteFinished(int64_t transaction);
  [[nodiscard]] Offset FirstNeeded() const;

  Calls& calls_;
  CommitLog log_;
  Turns<Job> tables_;
  Turns<Job> markers_;  // Taken before the tables.
  Offset stored_{};     // What the settled marker says.
  bool settled_ = false;

  mutable std::mutex mutex_;
  std::condition_variable finished_;
  std::map<int64_t, Offset> open_;
  std::map<int64_t, Unfinished> unfinished_;
  // Until the settled marker has reached the first offset, a new term would read parts from the
  // second.
  std::multimap<Offset, Offset> applied_;
  std::list<pb::Record> stalled_;
  Transactions::Unsettled unsettled_;
};

}  // namespace freshet::cluster
