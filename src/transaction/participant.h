#pragma once

#include <list>

#include "base/mutex.h"
#include "transaction/intents.h"
#include "transaction/part_store.h"

namespace freshet::transaction {

// Prepares and applies transactions in the buckets that this node leads. Thread-safe.
//
// What it has prepared is only in memory. A commit log refuses a transaction once one of its
// buckets has a new leader, and a new leader asks all commit logs for what they have accepted
// before it lets anything else change the bucket's rows.
class Participant {
 public:
  // `parts` outlives it.
  Participant(const Context& context, PartStore& parts);

  Intents& intents() { return intents_; }
  // This node's replicas, if it leads them. It first restores the intents of those that need it.
  Result<std::vector<LedBucket>> FindLed(std::span<const BucketId> buckets);

  // Only one thread may call these two. The first restores the buckets whose clients wait for it.
  Status RestoreElected();
  // Asks the commit logs about the transactions whose origin has gone, and drops those that are
  // over.
  Status ResolveOrphans();

 private:
  class Claim;

  Status Restore(std::vector<LedBucket> buckets);
  Status CheckRows(const Intents::Some& intents);
  // Adds the first error that no later attempt could get past to `response`, and goes on.
  Status Write(const Intents::Some& intents, Timestamp time, pb::Applied& response);
  // Waits until what they have written is committed.
  Status Commit(const Intents::Some& intents);
  // Visits the parts of one Prepared's intents that their logs lack.
  using PartVisitor = std::function<Status(Intent&, const pb::Target&, const StagedPart&)>;
  Status VisitParts(std::span<const std::shared_ptr<Intent>> intents, const PartVisitor& visit);

  Status AnswerPrepare(pb::Preparation request, pb::Vote& response, Peers::Held& held);
  Status AnswerRelease(const Nothing& request, Nothing& response, Peers::Held& held);
  Status AnswerApply(const pb::Application& request, pb::Applied& response, Peers::Held& held);
  Status AnswerMarker(const cluster::pb::Values& request, cluster::pb::Values& response,
                      Peers::Held& held);
  Status AnswerDrain(const cluster::pb::BucketsRequest& request, Nothing& response,
                     Peers::Held& held);
  Status AnswerSettle(const pb::Settlement& request, Nothing& response, Peers::Held& held);

  const Context context_;
  PartStore& parts_;
  Intents intents_;
  Mutex restoring_;
  uint64_t elections_restored_ = 0;
  Mutex mutex_;
  std::list<Intents::Some> orphans_ GUARDED_BY(mutex_);  // Each has intents of one Prepared.
  const std::vector<Peers::Serving> serving_;
};

}  // namespace freshet::transaction
