#pragma once

#include "base/disk.h"
#include "base/settings.h"
#include "catalog/shared_store.h"

// Freshet 0.1 knew an earlier schema, and the columns of a rowset, by how many columns they had.
// Its rollups named no schema, and each of its partitions had a bucket count. Nothing else can
// decode those entries, so they are rewritten before a catalog is opened.
namespace freshet::upgrade {

// For a data folder that no node has open. A node of a cluster gives the cluster's store.
Status MigrateEntries(const Settings& settings, Disk& disk, rocksdb::Env& env,
                      SharedStore* cluster);
// For the open meta store of a single node.
Status MigrateEntries(MetaStore& store);
// For one that must not change: a copy of it in memory, as it would be after that.
Result<std::unique_ptr<MetaStore>> MigratedCopy(MetaStore& store);

}  // namespace freshet::upgrade
