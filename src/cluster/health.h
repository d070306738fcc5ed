#pragma once

#include "cluster/layout.h"
#include "table/node.h"

namespace freshet::cluster {

struct Health {
  // These have Fluss's numbers.
  enum class Colour : uint8_t {
    kGreen,
    kYellow,  // A replica is out of sync.
    kRed,     // A bucket has no leader.
  };

  int32_t buckets = 0;
  int32_t led_buckets = 0;
  int32_t replicas = 0;
  int32_t in_sync_replicas = 0;
  Colour colour = Colour::kGreen;
};

Health HealthOf(const Layout& layout);
Health HealthOfSingle(Node& node);

}  // namespace freshet::cluster
