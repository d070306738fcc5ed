#pragma once

#include "simulation/server.h"

namespace freshet::simulation {

// Breaks a cluster in random ways, each of which ends by itself. Faults may overlap.
class Faults {
 public:
  // The arguments outlive it.
  Faults(std::deque<Server>& servers, Network& network) : servers_(servers), network_(network) {}

  // It does not wait.
  void Strike();
  void AwaitEnd();

 private:
  void Crash(std::vector<Server*> victims, Server::Loss loss);
  void Restart(Server& victim);
  void Partition(const Servers& some, const Servers& others);
  void StrikeAt(Server& victim);

  std::deque<Server>& servers_;
  Network& network_;
  std::set<ServerId> down_;  // Those that a fault has stopped, or is stopping.
  bool disk_lost_ = false;
  std::vector<Thread*> threads_;
};

}  // namespace freshet::simulation
