#pragma once

#include "cluster/peer/calls.h"

namespace freshet::cluster {

// A bucket that `server` led when its log had these bounds. `calls` outlives it.
Result<std::shared_ptr<BucketReader>> NewRemoteBucket(Calls& calls, ServerId server,
                                                      const BucketId& id, OffsetRange bounds);

}  // namespace freshet::cluster
