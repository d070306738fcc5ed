#pragma once

#include "table/committer.h"

namespace freshet {

// A bucket, and the epoch in which this node leads it.
struct LedBucket {
  std::shared_ptr<Bucket> bucket;
  int32_t epoch = 0;
};

enum class WriteSize : uint8_t { kSmall, kLarge };

// Syncs all that the buckets hold now, and waits until it is committed.
Status AwaitCommitted(Committer& committer, std::span<const LedBucket> buckets, int32_t min_in_sync,
                      WriteSize size = WriteSize::kSmall);

}  // namespace freshet
