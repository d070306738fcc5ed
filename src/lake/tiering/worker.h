#pragma once

#include <thread>

#include "lake/tiering/job.h"
#include "lake/tiering/open_tables.h"

namespace freshet {

// Threads that take a server's jobs and do them. It holds nothing that would be missed.
class Worker {
 public:
  struct Options {
    int32_t threads = 1;  // For rounds. One more does the upkeep.
    bool remote = false;
  };

  // The coordinator outlives it. The threads end once `stop` is requested.
  Worker(Coordinator& coordinator, const LakeConfigs& configs, Options options,
         const std::stop_token& stop);

 private:
  void Work(const Claim& claim);

  Coordinator& coordinator_;
  const std::stop_token stop_;
  OpenTables tables_;
  std::vector<std::jthread> threads_;
};

}  // namespace freshet
