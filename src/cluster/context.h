#pragma once

#include "cluster/clone/clones.h"
#include "cluster/clone/throttle.h"
#include "cluster/membership.h"
#include "cluster/peer/channel.h"
#include "cluster/peers.h"
#include "table/local_store.h"

namespace freshet::cluster {

// What the parts of a member share. The references outlive them, and each is thread-safe.
struct Context {
  [[nodiscard]] const Settings& settings() const { return store.storage().settings; }
  [[nodiscard]] ServerId self() const { return settings().server_id; }

  LocalStore& store;
  Peers& peers;
  Mirror& mirror;
  const CurrentLayout& layout;
  const Membership& membership;
  Transport& transport;
  const Credentials& credentials;
  Throttle& throttle;
  Clones& clones;
};

}  // namespace freshet::cluster
