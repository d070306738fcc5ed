#include "simulation/server.h"

#include <spdlog/spdlog.h>

#include "testing/matchers.h"
#include "testing/sim_env.h"

namespace freshet::simulation {
namespace {

using namespace std::chrono_literals;

// RocksDB's background work runs on threads of the server that it is for.
class ServerEnv final : public rocksdb::EnvWrapper {
 public:
  explicit ServerEnv(SimDisk& disk) : EnvWrapper(MakeSimEnv(disk)) {
    file_system_ = target()->GetFileSystem();
  }

  void Schedule(void (*work)(void*), void* argument, Priority, void*, void (*)(void*)) override {
    Spawn(CurrentProcess(), [=] { work(argument); });
  }
  int UnSchedule(void*, Priority) override { return 0; }
  int GetBackgroundThreads(Priority priority) override { return priority == BOTTOM ? 0 : 1; }
  void IncBackgroundThreadsIfNeeded(int, Priority) override {}
};

}  // namespace

Server::Server(Settings settings, Network& network, SimEtcd& etcd)
    : settings_(std::move(settings)), network_(network), etcd_(etcd) {
  AddDisk();
  network.Listen(id(), [this](const cluster::Incoming& incoming) {
    return BeginRequest([incoming](Life& life) { life.cluster->AcceptPeer(incoming); });
  });
}

void Server::AddDisk() {
  disks_.emplace_back(RandomBits()).before_sync = [] {
    SleepFor(Between(50us, OneIn(100) ? Time(50ms) : Time(2ms)));
  };
}

void Server::Start() {
  Life& life = lives_.emplace_back(Process{fmt::format("server {}", id())});
  life_ = &life;
  life.main = Spawn(life.process, [this, &life] {
    for (Status served; !(served = Serve(life)) && !life.stopping; SleepFor(500ms)) {
      const Error& error = served.error();
      if (error.code != Errc::kBusy && error.code != Errc::kInUse)
        Abort(fmt::format("server {} does not start: {}", id(), error.message));
      spdlog::warn("the start has failed: {}", error.message);
    }
  });
}

Status Server::Serve(Life& life) {
  ServerEnv env(disk());
  const auto transport = network_.TransportOf(id());
  std::unique_ptr<cluster::Cluster> cluster;
  if (settings_.clustered())
    cluster = TRY(cluster::Cluster::Open(settings_,
                                         {disk(), env, clock_, *transport, etcd_.ClientOf(id())},
                                         [&] { return life.stopping; }));
  const auto node =
      TRY(Node::Open(settings_, disk(), env, clock_, cluster ? &cluster->topology() : nullptr,
                     cluster ? cluster->shared_store() : nullptr));
  const auto attached =
      cluster ? cluster->Attach(*node, node->peers(), node->tables().disk()) : nullptr;
  TRY(node->Recover());
  node->StartBackground();
  if (cluster) TRY(cluster->Join(std::array{settings_.listeners.front().bind}));
  life.node = node.get();
  life.cluster = cluster.get();
  life.serving = true;
  spdlog::info("ready");

  while (!life.stopping) Wait(&life.stopping);
  if (cluster) cluster->HandOver();
  // As in a real server, other nodes can still connect while the clients' requests end. Those may
  // wait for a transaction whose staged parts only this node has.
  life.takes_clients = false;
  while (life.requests > 0) Wait(&life.requests);
  life.serving = false;
  if (cluster) cluster->Leave();
  return node->Stop();
}

void Server::Crash(Loss loss) {
  SetState(life_->process, Process::State::kDead);
  life_->serving = false;
  Wake(&life_->requests);
  disk().ReleaseLocks();
  if (loss == Loss::kPower) disk().CutPower();
  if (loss == Loss::kDisk) AddDisk();
  // A machine without power does not close its connections.
  network_.Reset(id(), Now() + (loss == Loss::kProcess ? Network::Latency() : Between({}, 5s)));
}

void Server::Stop() {
  life_->stopping = true;
  Wake(&life_->stopping);
  Join(life_->main);
}

void Server::Pause(Time time) {
  Process& process = life_->process;
  SetState(process, Process::State::kPaused);
  SleepFor(time);
  SetState(process, Process::State::kRunning);
}

bool Server::BeginRequest(std::function<void(Life&)> work) {
  if (!serving()) return false;
  ++life_->requests;
  Spawn(life_->process, [&life = *life_, work = std::move(work)] {
    work(life);
    --life.requests;
    Wake(&life.requests);
  });
  return true;
}

Status Server::Ask(std::function<Status(Node&)> work, Time patience) {
  const Life& life = *life_;
  const auto reply = std::make_shared<std::optional<Status>>();
  if (!life.takes_clients ||
      !BeginRequest([reply, work = std::move(work)](Life& own) { *reply = work(*own.node); }))
    return Fail(Errc::kBusy, "server {} is down", id());
  const Time deadline = patience == kNever ? kNever : Now() + patience;
  while (!*reply && life.process.state != Process::State::kDead && Now() < deadline)
    Wait(&life.requests, deadline);
  return reply->value_or(Fail(Errc::kTimedOut, "server {} has not answered", id()));
}

bool Server::IsHealthy() {
  const auto check = [life = life_](Node& node) -> Status {
    if (life->cluster && life->cluster->health().colour != cluster::Health::Colour::kGreen)
      return Fail(Errc::kBusy, "the cluster is not green");
    return node.CheckHealth();
  };
  return Ask(check).has_value();
}

void RetireRocksTimer() {
  static Process process{"timer"};
  bool opened = false;
  Spawn(process, [&] {
    SimDisk disk;
    ServerEnv env(disk);
    const auto store = Must(OpenRocksMetaStore(env, "/timer"));
    opened = true;
    Wait(nullptr);
  });
  do {
    SleepFor(10ms);
  } while (!opened);
  SetState(process, Process::State::kDead);
}

}  // namespace freshet::simulation
