#pragma once

#include <list>

#include "cluster/peer/calls.h"

namespace freshet::cluster {

// Serves other nodes, each connection on a thread of its own: as their follower, for their calls,
// and when they wait for this node to have acted on a revision. Thread-safe.
class PeerServer {
 public:
  // `settle` waits until the node has acted on a revision.
  PeerServer(Calls& calls, std::function<void(int64_t)> settle)
      : calls_(calls), context_(calls.context), settle_(std::move(settle)) {}

  // Takes over the socket.
  void Accept(int socket);

 private:
  struct Served {
    std::atomic<bool> unproven = true;  // Until it has shown that it has the secret, or has failed.
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  Status Serve(Channel& channel, const std::stop_token& stop);

  Calls& calls_;
  const Context& context_;
  const std::function<void(int64_t)> settle_;
  std::mutex mutex_;
  std::list<Served> served_;
};

}  // namespace freshet::cluster
