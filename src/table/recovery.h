#pragma once

#include <vector>

#include "table/checkpointer.h"
#include "table/snapshots.h"

namespace freshet {

// Opens every bucket that has been written: loads the last checkpoint, puts the journal's bytes
// back into the logs, and replays what follows the checkpoint. A damaged bucket goes offline with
// its files as they are, and the others are served; returns those that did.
Result<Checkpointer::Buckets> RecoverBuckets(Storage& storage, BucketMap& buckets,
                                             Checkpointer& checkpointer, Snapshots& snapshots);

}  // namespace freshet
