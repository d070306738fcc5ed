#pragma once

#include "table/part.h"
#include "table/storage.h"

namespace freshet::transaction {

// The bucket of each target. It creates the partitions that are missing, and waits for those that
// are expiring.
Result<std::vector<BucketId>> Locate(Storage& storage, std::span<const Target> targets);

}  // namespace freshet::transaction
