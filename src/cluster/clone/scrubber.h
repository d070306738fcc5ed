#pragma once

#include "cluster/context.h"

namespace freshet::cluster {

// Reads this node's logs and rowsets, each once in cluster.scrub.interval and whenever a reader has
// stumbled. A replica with damage that this node cannot repair is copied anew, if another is in
// sync.
class Scrubber {
 public:
  // `context` outlives it.
  explicit Scrubber(const Context& context);

  // Checks those that are due. Only one thread may call it.
  void Run(const std::stop_token& stop);

 private:
  Status Verify(Bucket& bucket, const std::stop_token& stop);
  [[nodiscard]] bool HasSoundReplica(const Bucket& bucket) const;

  const Context& context_;
  Throttle throttle_;
  Timestamp last_;
  Peers::Serving serving_;
};

}  // namespace freshet::cluster
