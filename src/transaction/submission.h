#pragma once

#include "transaction/context.h"
#include "transaction/markers.h"
#include "transaction/records.h"

namespace freshet::transaction {

// What a transaction's origin asks the cluster to commit.
struct Submission {
  pb::Record record;  // It lacks the markers.
  std::span<const Marker> markers;
  std::span<const Marker> expected;
  // Whether its parts were made durable earlier, in the first phase of two. A disk that is nearly
  // full does not stop such a one, nor one that is `forced`.
  bool resumed = false;
  bool forced = false;
  // By the commit log, an offset before which its record cannot be.
  std::function<Result<Offset>(const BucketId&)> find_floor;
};

// Has each bucket's leader, and enough other nodes to make a majority, copy its staged parts.
Status StageAtLeaders(const Context& context, const pb::Record& record, bool resumed);

struct Submitted {
  Status status;
  // Whether nothing of it has been or will be committed. Any error of a failover means so.
  bool refused = false;
};

// One attempt: it prepares, commits and applies the transaction.
Submitted Submit(const Context& context, Submission submission);

}  // namespace freshet::transaction
