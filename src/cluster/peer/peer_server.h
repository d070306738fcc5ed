#pragma once

#include <list>

#include "base/mutex.h"
#include "cluster/context.h"

namespace freshet::cluster {

// Serves other nodes, each connection on a thread of its own: as their follower, for their context,
// and when they wait for this node to have acted on a revision. Thread-safe.
class PeerServer {
 public:
  // `settle` waits until the node has acted on a revision.
  PeerServer(const Context& context, std::function<void(int64_t)> settle)
      : context_(context), settle_(std::move(settle)) {}

  void Accept(Incoming incoming);

 private:
  struct Served {
    std::atomic<bool> unproven = true;  // Until it has shown that it has the secret, or has failed.
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  Status Serve(Channel& channel, const std::stop_token& stop);

  const Context& context_;
  const std::function<void(int64_t)> settle_;
  Mutex mutex_;
  std::list<Served> served_ GUARDED_BY(mutex_);
};

}  // namespace freshet::cluster
