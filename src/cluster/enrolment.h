#pragma once

#include "base/disk.h"
#include "cluster/layout.h"

namespace freshet::cluster {

// Whether the data folder has been made part of a cluster.
Result<bool> IsEnrolled(const Settings& settings, Disk& disk, rocksdb::Env& env);

// Makes a data folder that of a server of the cluster, unless it is already. If etcd has no
// cluster, it founds one with whatever the folder holds. Returns the secret that the cluster's
// nodes share.
Result<std::string> Enrol(const Settings& settings, Disk& disk, rocksdb::Env& env,
                          const Clock& clock, Mirror& mirror, const CurrentLayout& layout);

// For the meta store of a folder whose logs another cluster has written. Replicas compare their
// logs by epochs, so a cluster that the folder founds must use none of that one's again.
MetaStore::Change FoundAfterEpoch(int32_t epoch);

}  // namespace freshet::cluster
