#pragma once

#include <cstdint>

namespace freshet::simulation {

// Runs a single node or a cluster under a workload and faults, checks the outcome, and ends the
// program. The same seed gives the same run. With `verbose` it prints the servers' logs.
[[noreturn]] void Run(uint64_t seed, bool verbose);

}  // namespace freshet::simulation
