#pragma once

#include "cluster/peer/calls.h"
#include "transactions/commit.pb.h"

namespace freshet::cluster {

// Makes the request, once the parts are in the commit log.
using CommitmentMaker = std::function<pb::Commitment(const pb::Staged&)>;

// Has the leader of the commit log commit a transaction once, through any failover. `upload` may be
// null. Fails with kIo if it cannot find out whether that has happened.
Status Submit(Calls& calls, int64_t transaction, const Staging* upload,
              const CommitmentMaker& make);

void Fill(pb::Part& part, const Staging::Staged& staged);

}  // namespace freshet::cluster
