#pragma once

#include "cluster/etcd/client.h"

namespace freshet::cluster {

// Waits for etcd. If that has been restored from a snapshot and lacks later changes, it also waits
// until those are back: each server offers its saved copy, and once all have, the one with the
// newest writes it to etcd. Every change that a node has acted on is in that copy, so no id, epoch
// or in-sync set goes back in time.
//
// It fails if this node's copy has changes that an earlier recovery went without.
Status RecoverEtcd(Etcd& etcd, const EtcdEntries& saved, const Settings& settings,
                   const std::function<bool()>& interrupted);

}  // namespace freshet::cluster
