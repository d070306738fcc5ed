#pragma once

#include "cluster/peer/calls.h"

namespace freshet::cluster {

// Answers the calls that read this node's buckets, while what it returns exists.
std::vector<Peers::Serving> ServeBuckets(Calls& calls);

}  // namespace freshet::cluster
