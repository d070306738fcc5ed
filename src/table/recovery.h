#pragma once

#include <vector>

#include "table/checkpointer.h"
#include "table/snapshots.h"

namespace freshet {

// Puts the journal's bytes back into the logs that `wanted` accepts, and returns what is known of
// every log.
Result<Checkpointer::Stored> FindLogs(Storage& storage,
                                      const std::function<bool(StorageId)>& wanted);

// Opens every bucket that has been written: loads the last checkpoint, puts the journal's bytes
// back into the logs, and replays what follows the checkpoint. A damaged bucket goes offline with
// its files as they are, and the others are served; returns those that did.
Result<Checkpointer::Buckets> RecoverBuckets(Storage& storage, BucketMap& buckets,
                                             Checkpointer& checkpointer, Snapshots& snapshots);

}  // namespace freshet
