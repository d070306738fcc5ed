#include "simulation/run.h"

#include <spdlog/sinks/callback_sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "simulation/checker.h"
#include "simulation/faults.h"
#include "simulation/workload.h"
#include "testing/matchers.h"

namespace freshet::simulation {
namespace {

using namespace std::chrono_literals;

constexpr int kRounds = 4;
// From the end of the last fault.
constexpr Time kLongestRecovery = 90s;

// A line is made even if it is not shown, so that showing it does not change the run.
void SetUpLog(bool verbose) {
  spdlog::set_default_logger(
      spdlog::callback_logger_st("simulation", [verbose](const spdlog::details::log_msg& message) {
        const std::string line =
            fmt::format("{:10.6f} {}: {}\n", std::chrono::duration<double>(Now()).count(),
                        CurrentProcess().name, message.payload);
        if (verbose) std::ignore = std::fputs(line.c_str(), stderr);
      }));
}

// The intervals and sizes are small, so that a run of seconds has each kind of background work.
Settings ChooseSettings(bool clustered) {
  Settings settings;
  settings.data_dir = "/srv/data";
  settings.memory_bytes = 256 << 20;
  if (clustered) settings.etcd.endpoints = {{"etcd", 2379}};
  settings.cluster_lease = 1s;
  settings.max_replica_lag = OneIn(2) ? 1s : 3s;
  settings.segment_bytes = OneIn(2) ? 4 << 10 : 1 << 20;
  settings.checkpoint_interval = OneIn(2) ? 1s : 60s;
  settings.retention_check_interval = OneIn(2) ? 1s : 60s;
  settings.build_rowsets = OneIn(4);
  settings.rowset_interval = 2s;
  settings.take_snapshots = false;
  return settings;
}

void AwaitHealth(std::deque<Server>& servers) {
  while (!std::ranges::all_of(servers, &Server::IsHealthy)) SleepFor(100ms);
}

}  // namespace

void Run(uint64_t seed, bool verbose) {
  Begin(seed);
  SetUpLog(verbose);
  RetireRocksTimer();
  std::string awaited = "the first start";
  Time deadline = kLongestRecovery;
  Spawn(CurrentProcess(), [&] {
    while (Now() < deadline) SleepFor(deadline - Now());
    Abort(fmt::format("stuck: it waits in vain for {}", awaited));
  });

  Network network;
  SimEtcd etcd(network);
  std::deque<Server> servers;
  const ServerId count = std::array{1, 3, 3, 3, 3, 3, 4, 5}.at(Below(8));
  Settings settings = ChooseSettings(count > 1);
  for (settings.server_id = 0; settings.server_id < count; ++settings.server_id)
    servers.emplace_back(settings, network, etcd).Start();
  AwaitHealth(servers);
  Workload workload(servers);
  AwaitHealth(servers);

  awaited = "the end of the faults";
  workload.Start();
  Faults faults(servers, network);
  for (int round = 0; round < kRounds; ++round) {
    workload.Rush(Now() + 100ms);
    SleepFor(Between(10ms, 80ms));
    faults.Strike();
    if (OneIn(3)) {
      SleepFor(Between({}, 1500ms));
      faults.Strike();
    }
    SleepFor(Between(100ms, 3s));
  }
  faults.AwaitEnd();

  deadline = Now() + kLongestRecovery;
  awaited = "the cluster to be green";
  AwaitHealth(servers);
  awaited = "the clients' last requests";
  workload.Finish();
  Result<FinalState> state;
  for (; !(state = workload.ReadFinalState()); SleepFor(500ms)) awaited = state.error().message;
  Check(workload.history(), *state);
  awaited = "the staged files to be removed";
  for (Server& server : servers) {
    while (!Must(server.disk().List(server.data_dir() + "/staged")).empty()) SleepFor(500ms);
  }

  const History& history = workload.history();
  fmt::println(
      "seed {}: {} servers, {} of {} writes acknowledged, {} cuts, {} lookups, run {:016x}", seed,
      count, std::ranges::count(history.writes, Write::Outcome::kCommitted, &Write::outcome),
      history.writes.size(), history.cuts.size(), history.lookups.size(), Fingerprint());
  std::ignore = std::fflush(stdout);
  _exit(0);
}

}  // namespace freshet::simulation
