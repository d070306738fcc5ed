#pragma once

#include "cluster/context.h"
#include "peer/peer.pb.h"

namespace freshet::cluster {

// Carries out one request of a leader as its follower, and answers it. `buffer` is working space.
Status TakeIn(const Context& context, Channel& channel, const pb::Request& request,
              std::string& buffer, const std::stop_token& stop);

}  // namespace freshet::cluster
