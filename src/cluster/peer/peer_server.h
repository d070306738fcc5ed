#pragma once

#include <list>

#include "cluster/context.h"

namespace freshet::cluster {

// Serves other nodes, each connection on a thread of its own: as their follower, and when they wait
// for this node to have acted on a revision. Thread-safe.
class PeerServer {
 public:
  // `settle` waits until the node has acted on a revision.
  PeerServer(const Context& context, std::function<void(int64_t)> settle)
      : context_(context), settle_(std::move(settle)) {}

  // Takes over the socket.
  void Accept(int socket);

 private:
  struct Served {
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  const Context& context_;
  const std::function<void(int64_t)> settle_;
  std::atomic<int> unproven_ = 0;
  std::mutex mutex_;
  std::list<Served> served_;
};

}  // namespace freshet::cluster
