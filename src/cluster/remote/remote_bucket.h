#pragma once

#include "cluster/peers.h"
#include "table/local_store.h"

namespace freshet::cluster {

// A bucket that `server` led when its log had those bounds. The references outlive it.
Result<std::shared_ptr<BucketReader>> NewRemoteBucket(LocalStore& store, Peers& peers,
                                                      ServerId server, const BucketId& id,
                                                      OffsetRange bounds);

}  // namespace freshet::cluster
