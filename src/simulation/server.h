#pragma once

#include <deque>

#include "cluster/cluster.h"
#include "node/node.h"
#include "simulation/etcd.h"
#include "testing/sim_disk.h"

namespace freshet::simulation {

// One machine, which runs a node as `freshet server` does, without the doors.
class Server {
 public:
  enum class Loss : uint8_t { kProcess, kPower, kDisk };

  // The references outlive it.
  Server(Settings settings, Network& network, SimEtcd& etcd);

  [[nodiscard]] ServerId id() const { return settings_.server_id; }
  [[nodiscard]] bool serving() const { return life_->serving; }
  [[nodiscard]] bool idle() const { return life_->requests == 0; }
  [[nodiscard]] bool IsHealthy();
  SimDisk& disk() { return disks_.back(); }
  [[nodiscard]] const std::string& data_dir() const { return settings_.data_dir; }

  // It does not wait. A start that fails is repeated.
  void Start();
  void Crash(Loss loss);
  // As SIGTERM does. It waits for the end.
  void Stop();
  void Pause(Time time);
  void StepClock(Millis step) { clock_.offset += step; }

  // Runs `work` on a thread of the node. It is kBusy if that has not begun, and kTimedOut if it has
  // not ended in time or the node has died. It may then go on, so it must own all that it uses.
  Status Ask(std::function<Status(Node&)> work, Time patience = kNever);

 private:
  // From one start to its end.
  struct Life {
    Process process;
    Thread* main = nullptr;
    Node* node = nullptr;
    cluster::Cluster* cluster = nullptr;
    bool serving = false;
    bool takes_clients = true;
    bool stopping = false;
    int requests = 0;
  };
  struct SkewedClock final : Clock {
    [[nodiscard]] Timestamp Now() const override { return SystemClock().Now() + offset; }

    Millis offset{};
  };

  void AddDisk();
  Status Serve(Life& life);
  // Returns false unless it is serving.
  bool BeginRequest(std::function<void(Life&)> work);

  const Settings settings_;
  Network& network_;
  SimEtcd& etcd_;
  SkewedClock clock_;
  // Dead threads still refer to the earlier ones.
  std::deque<SimDisk> disks_;
  std::deque<Life> lives_;
  Life* life_ = nullptr;
};

// RocksDB has one timer thread for all its stores. Call this first, so that no server owns that.
void RetireRocksTimer();

}  // namespace freshet::simulation
