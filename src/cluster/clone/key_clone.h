#pragma once

#include "cluster/context.h"

// A row's offset names its value for good. So a replica says which offsets its key index has, and
// gets the rows at any others and the offsets that are gone. What it has stored of an attempt that
// broke off is not sent again.
namespace freshet::cluster {

// Is given how many bytes have just come. It waits if they come too fast, and fails once stopped.
using Pace = std::function<Status(uint64_t bytes)>;
// Waits until the replica's own log has that much, committed and synced.
using AwaitLog = std::function<Status(Offset)>;

// Brings the keys of a replica that lacks them up to an offset within its log.
Status CloneKeys(const Context& context, ServerId leader, Bucket& bucket, const Pace& pace,
                 const AwaitLog& await_log);
Peers::Serving ServeKeyClones(const Context& context);

}  // namespace freshet::cluster
