#pragma once

#include "table/node.h"

namespace freshet::cluster {

struct LedBucket {
  std::shared_ptr<Bucket> bucket;
  int32_t epoch = 0;
};

// Syncs all that the buckets hold now, and waits until it is committed.
Status AwaitReplication(Node& node, std::span<const LedBucket> buckets, int32_t min_in_sync);

}  // namespace freshet::cluster
