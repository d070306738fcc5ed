#pragma once

#include "cluster/tables.h"
#include "table/bucket_view.h"
#include "transaction/participant.h"

namespace freshet::transaction {

// Takes views of tables that have all or none of each transaction. Thread-safe.
//
// The leaders first say which is the latest order that their buckets have begun to write. Each
// then ends its views after the transactions up to the latest of those orders. No writer waits for
// a cut.
class Cuts {
 public:
  // The references outlive it.
  Cuts(const Context& context, Tables& tables, Participant& participant);

  Result<std::vector<TableView>> Take(std::span<const ViewRequest> requests);

 private:
  class LeaderCut;
  struct Share;

  Result<std::vector<TableView>> TryToTake(std::span<const ViewRequest> requests);
  // Gives the views in the order of the share's buckets.
  Result<std::vector<std::shared_ptr<BucketView>>> Finish(ServerId server, Share& share,
                                                          int64_t order);

  Status AnswerOpen(const pb::CutRequest& request, pb::Decision& response, Peers::Held& held);
  static Status AnswerFinish(const pb::Decision& request, cluster::pb::Views& response,
                             Peers::Held& held);

  const Context context_;
  Tables& tables_;
  Participant& participant_;
  const std::vector<Peers::Serving> serving_;
};

}  // namespace freshet::transaction
