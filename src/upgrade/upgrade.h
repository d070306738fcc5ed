#pragma once

#include <thread>

#include "job/backend.h"

// Migrations of what earlier releases have stored. Each can be broken off at any point, and several
// nodes of a cluster may start at once.
namespace freshet::upgrade {

// Brings unfinished and two-phase transactions up to today's formats. Call it before
// Node::Recover().
Status MigrateTransactions(LocalStore& store);

// The same for the node's metadata. Call it before anything else uses the node.
Status MigrateMetadata(LocalStore& store);

// Migrates rows, which takes the node's background threads and, in a cluster, the buckets' leaders.
// A single node does it before this returns. A cluster, and whatever fails, is left to the thread
// that is returned, and the tables concerned refuse their users until it is done.
std::jthread MigrateRows(const Backend& backend);

}  // namespace freshet::upgrade
