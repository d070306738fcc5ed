#pragma once

#include "cluster/peers.h"
#include "table/local_store.h"
#include "transaction/hybrid_clock.h"

namespace freshet::transaction {

// What the roles of the commit protocol share on one node. The references outlive them.
struct Context {
  [[nodiscard]] int32_t min_in_sync() const { return store.storage().live.Get()->min_in_sync; }
  // Whether no other replica could take the place of the bucket's leader.
  [[nodiscard]] bool HasOneReplica(const BucketId& bucket) const {
    return peers.topology().ReplicasOf(bucket.storage()).in_sync.size() <= 1;
  }

  LocalStore& store;
  Peers& peers;
  HybridClock& clock;
};

}  // namespace freshet::transaction
