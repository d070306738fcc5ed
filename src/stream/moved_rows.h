#pragma once

#include "cluster/tables.h"
#include "format/arena.h"

namespace freshet::stream {

// An upgrade moves a row that a client put in the wrong bucket by deleting it there and writing it
// to its key's own bucket. Those two changes can be read in either order, so the delete alone does
// not say that the key has no row.
//
// `row` is the old image of a delete in `bucket`. If that is not its key's bucket, and the key has
// a row in its own, this replaces `row` by that one and returns true. The values are then in
// `format`, and borrow from the arena.
Result<bool> FollowMovedRow(Tables& tables, const BucketReader& bucket, RowFormat format,
                            std::span<Value> row, Arena& arena);

}  // namespace freshet::stream
