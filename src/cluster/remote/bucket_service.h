#pragma once

#include "cluster/peers.h"
#include "table/local_store.h"

namespace freshet::cluster {

// Lets any node read this one's buckets, while what it returns exists.
std::vector<Peers::Serving> ServeBuckets(LocalStore& store, Peers& peers);

}  // namespace freshet::cluster
