#pragma once

#include "cluster/replica_targets.h"
#include "table/local_store.h"

namespace freshet::cluster {

struct Health {
  // These have Fluss's numbers.
  enum class Colour : uint8_t {
    kGreen,
    kYellow,  // A replica is missing or out of sync, or etcd is full.
    kRed,     // A bucket has no leader, or takes no writes.
  };

  int32_t buckets = 0;
  int32_t led_buckets = 0;
  int32_t unwritable_buckets = 0;  // Those with a leader, but too few replicas in sync.
  int32_t replicas = 0;            // With those that buckets should have and have not been given.
  int32_t in_sync_replicas = 0;
  bool etcd_full = false;
  Colour colour = Colour::kGreen;
};

Health HealthOf(const Layout& layout, const ReplicaTargets& targets, int32_t min_in_sync,
                bool etcd_full);
Health HealthOfSingle(LocalStore& store);

}  // namespace freshet::cluster
