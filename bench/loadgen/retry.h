#pragma once

#include <chrono>
#include <thread>

namespace freshet::loadgen {

// Repeats `attempt` until it succeeds, for as long as servers may take to start.
template <typename Attempt>
auto RetryWhileStarting(const Attempt& attempt) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(90);
  while (true) {
    auto result = attempt();
    if (result || std::chrono::steady_clock::now() > deadline) return result;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace freshet::loadgen
