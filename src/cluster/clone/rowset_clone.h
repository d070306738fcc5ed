#pragma once

#include "cluster/clone/key_clone.h"
#include "cluster/remote/cluster_disk.h"

// Replicas cut their rowsets where they like, so the first of the leader's that a replica lacks may
// start within its own. It writes each anew, without the rows that it has.
namespace freshet::cluster {

// Where downloads wait, so that they can be resumed.
std::string CloneFolder(const Settings& settings);

// Brings a replica's rowsets up to the start of its log, as far as the leader has any.
Status CloneRowsets(const Context& context, ClusterDisk& disk, ServerId leader, Bucket& bucket,
                    const Pace& pace, const AwaitLog& await_log);
Peers::Serving ServeRowsetClones(const Context& context);

}  // namespace freshet::cluster
