#include "cluster/cluster.h"

#include <spdlog/spdlog.h>

#include <future>
#include <ranges>

#include "base/background.h"
#include "cluster/clone/cloner.h"
#include "cluster/clone/scrubber.h"
#include "cluster/enrolment.h"
#include "cluster/etcd/recovery.h"
#include "cluster/etcd/store.h"
#include "cluster/peer/peer_server.h"
#include "cluster/remote/bucket_service.h"
#include "cluster/remote/remote_tables.h"
#include "cluster/replica_manager.h"
#include "cluster/transactions/cluster_transactions.h"
#include "cluster/transactions/registrar.h"
#include "peer/peer.pb.h"

namespace freshet::cluster {
namespace {

constexpr Millis kLongestJoining{30'000};
constexpr Millis kLongestHandOver{10'000};
constexpr Millis kSpreadTimeout{2000};
constexpr Millis kBriskPause{50};
constexpr Millis kSlowPause{500};

// Returns whether it came to hold.
bool AwaitCondition(Millis longest, const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + longest;
  for (; !holds(); std::this_thread::sleep_for(Millis(2))) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
  }
  return true;
}

Member DescribeSelf(const Settings& settings, std::span<const Address> bound) {
  Member member;
  for (const auto& [listener, address] : std::views::zip(settings.listeners, bound)) {
    member.listeners[listener.name] = listener.advertised.value_or(address);
    if (member.listeners.size() == 1 || listener.trusted)
      member.peer = member.listeners[listener.name];
  }
  return member;
}

Result<std::shared_ptr<Mirror>> OpenMirror(const Settings& settings, Disk& disk, rocksdb::Env& env,
                                           const std::function<bool()>& interrupted) {
  auto etcd = TRY(Etcd::Open(settings));
  const auto lock = TRY(Node::LockFolder(settings, disk));
  auto saved = TRY(SavedCopy::Open(env, settings.data_dir + "/etcd"));
  TRY(RecoverEtcd(*etcd, TRY(saved->Load()), settings, interrupted));
  return Mirror::Open(std::move(etcd), std::move(saved));
}

}  // namespace

struct Cluster::Parts {
  explicit Parts(Cluster& cluster)
      : credentials{cluster.settings_.server_id, cluster.secret_, cluster.settings_.cluster_tls,
                    cluster.settings_.max_replica_lag},
        membership(cluster.settings_, *cluster.mirror_),
        throttle(cluster.node_->storage().live),
        context{*cluster.node_, *cluster.mirror_, cluster.layout_, membership,
                credentials,    throttle,         clones} {}

  // Does `step` again and again, on a thread of its own.
  void Repeat(Millis pause, std::function<void(const std::stop_token&)> step) {
    threads.emplace_back([pause, step = std::move(step)](const std::stop_token& stop) {
      for (; !stop.stop_requested(); Sleep(pause, stop)) step(stop);
    });
  }

  void StartChores() {
    using Stop = const std::stop_token&;
    Node& node = context.node;
    const Settings& settings = context.settings();
    Repeat(kBriskPause, [this, &node](Stop) {
      node.background_errors().Report("finishing transactions", registrar.Tend());
    });
    // Until that succeeds, no more expires.
    Repeat(std::min(kSlowPause, settings.retention_check_interval),
           [this](Stop) { std::ignore = transactions.RefreshHorizon(); });
    Repeat(settings.label_retention / Node::kSweepsForLabel, [this, &node](Stop stop) {
      node.background_errors().Report("removing expired labels", transactions.Sweep(stop));
    });
    Repeat(settings.auto_partition_interval, [this, &node](Stop) {
      for (const auto& table : node.catalog().AllTables()) {
        if (calls.Owns(fmt::format("partitions/{}", table->id))) node.RollPartitions(table->path);
      }
    });
    Repeat(kSlowPause, [this, &node](Stop) {
      // The membership reports an etcd that does not answer.
      etcd_full = context.mirror.etcd().IsFull().value_or(etcd_full.load());
      node.background_errors().Report("saving the copy of etcd", context.mirror.saved().Flush());
    });
    Repeat(kBriskPause * 2, [this](Stop stop) { cloner.Run(stop); });
    Repeat(kSlowPause, [this](Stop stop) { LowerPriority(), scrubber.Run(stop); });
  }

  const Credentials credentials;
  Membership membership;
  Throttle throttle;
  Clones clones;
  const Context context;
  Administration administration{context.mirror, context.layout, context.node.catalog()};
  std::atomic<bool> etcd_full = false;
  Calls calls{context};
  const std::vector<Peers::Serving> serving = ServeBuckets(calls);
  Registrar registrar{calls};
  ClusterTransactions transactions{calls};
  RemoteTables tables{calls, transactions};
  Cloner cloner{calls, tables.disk()};
  Scrubber scrubber{calls};

  // These are there while it is a member.
  std::unique_ptr<ReplicaManager> replica_manager;
  std::optional<PeerServer> server;
  std::vector<std::jthread> threads;
};

Cluster::Cluster(const Settings& settings, std::shared_ptr<Mirror> mirror)
    : settings_(settings),
      mirror_(std::move(mirror)),
      store_(std::make_shared<EtcdStore>(*mirror_, layout_)) {}

Cluster::~Cluster() {
  if (!parts_) return;
  Leave();
  node_->StopBackground();
}

Result<std::unique_ptr<Cluster>> Cluster::Open(const Settings& settings, Disk& disk,
                                               rocksdb::Env& env, const Clock& clock,
                                               const std::function<bool()>& interrupted) {
  std::unique_ptr<Cluster> cluster(
      new Cluster(settings, TRY(OpenMirror(settings, disk, env, interrupted))));
  TRY(cluster->layout_.Follow(*cluster->mirror_));
  cluster->secret_ = TRY(Enrol(settings, disk, env, clock, *cluster->mirror_, cluster->layout_));
  cluster->node_ = TRY(Node::Open(settings, disk, env, clock, cluster->store_));
  cluster->parts_ = std::make_unique<Parts>(*cluster);
  TRY(cluster->parts_->transactions.Recover());
  cluster->node_->SetCluster(cluster->parts_->calls, cluster->parts_->tables);
  return cluster;
}

Status Cluster::Join(std::span<const Address> bound) {
  // The migrations have run by now, so no password that they replace reaches this disk.
  TRY(mirror_->StartSaving());
  parts_->membership.Start(DescribeSelf(settings_, bound));
  parts_->replica_manager = TRY(ReplicaManager::Start(parts_->context));
  parts_->server.emplace(parts_->calls,
                         [this](int64_t revision) { parts_->replica_manager->Settle(revision); });
  store_->SetSpreader([this] { Spread(); });
  AwaitCondition(kLongestJoining, [&] { return CheckMember().has_value(); });
  TRY(CheckMember());
  TRY(mirror_->Await(parts_->membership.session().id));
  parts_->StartChores();
  return {};
}

void Cluster::HandOver() {
  parts_->calls.Hurry();
  if (!parts_->membership.AnnounceLeaving()) return;
  AwaitCondition(kLongestHandOver, [&] {
    const auto now = layout();
    const auto stays = [&](ServerId id) {
      const Member* member = now->FindMember(id);
      return member && !member->leaving;
    };
    return !CheckMember() ||
           std::ranges::none_of(now->placements | std::views::values, [&](const auto& placement) {
             return std::ranges::contains(placement->in_sync, settings_.server_id) &&
                    std::ranges::any_of(placement->in_sync, stays);
           });
  });
  // Clients that are refused ask any node for the new leaders.
  if (CheckMember()) Spread();
}

void Cluster::Leave() {
  if (!parts_->replica_manager) return;
  for (std::jthread& thread : parts_->threads) thread.request_stop();
  parts_->calls.Stop();
  parts_->threads.clear();
  parts_->server.reset();
  store_->SetSpreader(nullptr);
  parts_->replica_manager.reset();
  parts_->membership.End();
}

void Cluster::AcceptPeer(int socket) { parts_->server->Accept(socket); }

Administration& Cluster::administration() { return parts_->administration; }

Health Cluster::health() const {
  const auto now = layout();
  Health health = HealthOf(*now, FindReplicaTargets(*now, node_->catalog()),
                           node_->storage().live.Get()->min_in_sync, parts_->etcd_full);
  if (!CheckMember()) health.colour = Health::Colour::kRed;
  return health;
}

std::vector<Clone> Cluster::ListClones() { return parts_->cloner.ListAll(); }

Status Cluster::CheckMember() const { return parts_->membership.Check(); }

void Cluster::Spread() {
  // The coordinator may have died just now.
  AwaitCondition(settings_.cluster_lease * 2, [&] {
    const auto now = layout();
    return std::ranges::all_of(node_->catalog().AllOwners(), [&](const Catalog::Owner& owner) {
      return now->FindPlacement(owner.bucket(owner.bucket_count - 1).storage()) != nullptr;
    });
  });
  pb::Request request;
  request.set_revision(mirror_->newest());
  request.set_settle(true);
  Credentials credentials = parts_->credentials;
  credentials.timeout = kSpreadTimeout;
  const auto ask = [&](ServerId id, const Member& member) -> Status {
    const auto channel = TRY(Channel::Connect(id, member.peer, credentials, {}));
    pb::Response response;
    TRY(channel->Send(request));
    return channel->Receive(response);
  };
  // One that does not answer still hears of it from etcd.
  const auto now = layout();
  std::vector<std::future<Status>> answers;
  for (const auto& [id, member] : now->members) {
    if (id != settings_.server_id)
      answers.push_back(std::async(std::launch::async, ask, id, member));
  }
  parts_->replica_manager->Settle(request.revision());
}

}  // namespace freshet::cluster
