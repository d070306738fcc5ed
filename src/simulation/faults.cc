#include "simulation/faults.h"

#include <spdlog/spdlog.h>

namespace freshet::simulation {
namespace {

using namespace std::chrono_literals;

// Some faults are shorter than a lease, and some are longer.
Time FaultLength() { return Between(10ms, OneIn(3) ? Time(500ms) : Time(3s)); }

}  // namespace

void Faults::Crash(std::vector<Server*> victims, Server::Loss loss) {
  std::erase_if(victims, [&](const Server* victim) { return !down_.insert(victim->id()).second; });
  for (Server* victim : victims) {
    spdlog::info("server {} loses its {}", victim->id(),
                 std::array{"process", "power", "disk"}.at(std::to_underlying(loss)));
    victim->Crash(loss);
  }
  for (Server* victim : victims) {
    SleepFor(FaultLength() / victims.size());
    victim->Start();
    down_.erase(victim->id());
  }
}

void Faults::Restart(Server& victim) {
  if (!down_.insert(victim.id()).second) return;
  spdlog::info("server {} is stopped", victim.id());
  victim.Stop();
  SleepFor(FaultLength());
  victim.Start();
  down_.erase(victim.id());
}

void Faults::Partition(const Servers& some, const Servers& others) {
  spdlog::info("{} are cut off from {}, where {} is etcd", some, others, Network::kEtcd);
  for (const auto [one, other] : std::views::cartesian_product(some, others))
    network_.Cut(one, other);
  SleepFor(FaultLength());
  for (const auto [one, other] : std::views::cartesian_product(some, others))
    network_.Mend(one, other);
  spdlog::info("{} reach {} again", some, others);
}

void Faults::StrikeAt(Server& victim) {
  using enum Server::Loss;
  std::vector<Server*> all;
  Servers everyone;
  Servers others;
  for (Server& server : servers_) {
    all.insert(all.begin() + static_cast<ptrdiff_t>(Below(all.size() + 1)), &server);
    everyone.push_back(server.id());
    if (&server != &victim && !OneIn(4)) others.push_back(server.id());
  }
  const bool alone = servers_.size() == 1;
  switch (Below(alone ? 7 : 12)) {
    case 0:
      Crash({&victim}, kProcess);
      break;
    case 1:
    case 2:
      Crash({&victim}, kPower);
      break;
    case 3:
      Crash(all, kPower);
      break;
    case 4:
      Restart(victim);
      break;
    case 5:
      spdlog::info("server {} is paused", victim.id());
      victim.Pause(FaultLength());
      break;
    case 6:
      spdlog::info("the clock of server {} steps", victim.id());
      victim.StepClock(std::chrono::floor<Millis>(Between(-3s, 3s)));
      break;
    case 7:
      Partition({victim.id()}, others);
      break;
    case 8:
      others.push_back(Network::kEtcd);
      Partition({victim.id()}, others);
      break;
    case 9:
      Partition(OneIn(3) ? everyone : Servers{victim.id()}, {Network::kEtcd});
      break;
    case 10:
      spdlog::info("the connections of server {} are reset", victim.id());
      network_.Reset(victim.id(), Now());
      break;
    default:
      // A bucket that loses its only in-sync replica waits for an operator.
      const bool spare =
          std::ranges::all_of(servers_, &Server::IsHealthy) && !std::exchange(disk_lost_, true);
      Crash({&victim}, spare ? kDisk : kPower);
  }
}

void Faults::Strike() {
  threads_.push_back(
      Spawn(CurrentProcess(), [this] { StrikeAt(servers_[Below(servers_.size())]); }));
}

void Faults::AwaitEnd() {
  for (Thread* thread : std::exchange(threads_, {})) Join(thread);
}

}  // namespace freshet::simulation
