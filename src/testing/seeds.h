#pragma once

#include <cstdint>
#include <cstdlib>
#include <ranges>
#include <string>

namespace freshet {

// The seeds that a random test runs: `usual` of them, or as many as FRESHET_TEST_SEEDS says, or the
// one in FRESHET_TEST_SEED.
inline auto Seeds(uint64_t usual) {
  // NOLINTBEGIN(concurrency-mt-unsafe): no test changes the environment.
  const char* only = std::getenv("FRESHET_TEST_SEED");
  const char* count = std::getenv("FRESHET_TEST_SEEDS");
  // NOLINTEND(concurrency-mt-unsafe)
  const uint64_t first = only ? std::stoull(only) : 0;
  if (only) return std::views::iota(first, first + 1);
  return std::views::iota(first, count ? uint64_t{std::stoull(count)} : usual);
}

}  // namespace freshet
