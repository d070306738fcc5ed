#pragma once

#include "catalog/catalog.h"
#include "lake/tiering/job.h"

// A server that is restored from a backup gives new rows the offsets of rows that it has lost. If
// the lake has got those, or another copy's, nothing could later tell them apart.
namespace freshet {

// What a restore adds to the meta store.
std::vector<MetaStore::Change> MarkRestored(const Catalog& catalog);
// For a marked table, fails unless the lake holds what the backup says. The mark then goes.
Status CheckRestoredLake(SharedStore& store, const Job& job, const Progress& held);

}  // namespace freshet
