// Runs each seed in a process of its own. See docs/development.md.

#include <fmt/format.h>
#include <malloc.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "simulation/run.h"
#include "testing/seeds.h"

namespace {

constexpr uint64_t kUsualSeeds = 200;
// Only a thread that spins, or waits for what is not simulated, takes that many seconds.
constexpr unsigned kLongestRun = 300;

// Its threads hand over to each other several times faster on one core.
void StayOnThisCore() {
  cpu_set_t core;
  CPU_ZERO(&core);
  CPU_SET(sched_getcpu(), &core);
  sched_setaffinity(0, sizeof(core), &core);
}

struct Child {
  pid_t id = 0;
  uint64_t seed = 0;
};

}  // namespace

// It allocates nothing, so that each seed starts from the same heap, alone or after others.
int main() try {
  mallopt(M_ARENA_MAX, 1);
  const auto seeds = freshet::Seeds(kUsualSeeds);
  std::array<Child, 256> slots{};
  const auto children = slots | std::views::take(std::max(std::thread::hardware_concurrency(), 1U));
  bool failed = false;
  const auto reap = [&] {
    int status = 0;
    Child& child = *std::ranges::find(children, wait(&status), &Child::id);
    child.id = 0;
    if (status == 0) return;
    failed = true;
    if (WIFSIGNALED(status)) fmt::println(stderr, "crashed: signal {}", WTERMSIG(status));
    fmt::println(stderr, "seed {0} has failed; FRESHET_TEST_SEED={0} replays it", child.seed);
  };
  for (const uint64_t seed : seeds) {
    if (std::ranges::all_of(children, std::identity(), &Child::id)) reap();
    if (failed) break;
    const pid_t id = fork();
    if (id < 0) return 2;
    if (id == 0) {
      StayOnThisCore();
      alarm(kLongestRun);
      freshet::simulation::Run(seed, seeds.size() == 1);
    }
    *std::ranges::find(children, 0, &Child::id) = {id, seed};
  }
  while (std::ranges::any_of(children, std::identity(), &Child::id)) reap();
  return failed ? 1 : 0;
} catch (const std::exception& error) {
  std::ignore = std::fputs(error.what(), stderr);
  return 2;
}
