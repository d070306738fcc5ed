#pragma once

#include "catalog/catalog.h"
#include "cluster/layout.h"

namespace freshet::cluster {

// The changes that are no leader's to make: it places new buckets, forgets dropped ones, elects
// where a leader's session has ended, and starts moves. Each is safe from any node and at any time,
// so having one coordinator only spares work.
std::vector<Etcd::Transaction> Coordinate(const Layout& layout, const Catalog& catalog);

// Makes `leader`, a member, the leader of a new epoch.
Etcd::Transaction Elect(const Layout& layout, Placement placement, ServerId leader);

}  // namespace freshet::cluster
