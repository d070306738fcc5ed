#pragma once

#include "cluster/clone/clones.h"
#include "cluster/clone/throttle.h"
#include "cluster/membership.h"
#include "cluster/peer/channel.h"
#include "table/node.h"

namespace freshet::cluster {

// What the parts of a member share. The references outlive them, and each is thread-safe.
struct Context {
  [[nodiscard]] const Settings& settings() const { return node.storage().settings; }
  [[nodiscard]] ServerId self() const { return settings().server_id; }

  Node& node;
  Mirror& mirror;
  const CurrentLayout& layout;
  const Membership& membership;
  const Credentials& credentials;
  Throttle& throttle;
  Clones& clones;
};

}  // namespace freshet::cluster
