#include "cluster/cluster.h"

#include <spdlog/spdlog.h>

#include <future>
#include <ranges>

#include "base/background.h"
#include "cluster/clone/cloner.h"
#include "cluster/clone/scrubber.h"
#include "cluster/cluster_topology.h"
#include "cluster/enrolment.h"
#include "cluster/etcd/recovery.h"
#include "cluster/etcd/store.h"
#include "cluster/peer/peer_server.h"
#include "cluster/replica_manager.h"
#include "peer/peer.pb.h"

namespace freshet::cluster {
namespace {

constexpr Millis kLongestJoining{30'000};
constexpr Millis kLongestHandOver{10'000};
constexpr Millis kSpreadTimeout{2000};
constexpr Millis kBriskPause{100};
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

Result<std::shared_ptr<Mirror>> OpenMirror(const Settings& settings, Platform& platform,
                                           const std::function<bool()>& interrupted) {
  const auto lock = TRY(LocalStore::LockFolder(settings, platform.disk));
  auto saved = TRY(SavedCopy::Open(platform.env, settings.data_dir + "/etcd"));
  TRY(RecoverEtcd(*platform.etcd, TRY(saved->Load()), settings, interrupted));
  return Mirror::Open(std::move(platform.etcd), std::move(saved));
}

}  // namespace

// What this server is to the others.
struct Cluster::Identity {
  Identity(Cluster& cluster, std::string secret)
      : credentials{cluster.settings_.server_id, std::move(secret), cluster.settings_.cluster_tls,
                    cluster.settings_.max_replica_lag},
        membership(cluster.settings_, *cluster.mirror_),
        topology(*cluster.mirror_, cluster.layout_, membership, cluster.transport_, credentials) {}

  const Credentials credentials;
  Membership membership;
  ClusterTopology topology;
};

struct Cluster::Parts {
  Parts(Cluster& cluster, LocalStore& store, Peers& peers, ClusterDisk& disk)
      : throttle(store.storage().live),
        context{store,
                peers,
                *cluster.mirror_,
                cluster.layout_,
                cluster.identity_->membership,
                cluster.transport_,
                cluster.identity_->credentials,
                throttle,
                clones},
        cloner(context, disk) {}

  // Does `step` again and again, on a thread of its own.
  void Repeat(Millis pause, std::function<void(const std::stop_token&)> step) {
    threads.emplace_back([pause, step = std::move(step)](const std::stop_token& stop) {
      for (; !stop.stop_requested(); Sleep(pause, stop)) step(stop);
    });
  }

  void StartChores() {
    using Stop = const std::stop_token&;
    Repeat(kSlowPause, [this](Stop) {
      // The membership reports an etcd that does not answer.
      etcd_full = context.mirror.etcd().IsFull().value_or(etcd_full.load());
      context.store.background_errors().Report("saving the copy of etcd",
                                               context.mirror.saved().Flush());
    });
    Repeat(kBriskPause, [this](Stop stop) { cloner.Run(stop); });
    Repeat(kSlowPause, [this](Stop stop) { LowerPriority(), scrubber.Run(stop); });
  }

  Throttle throttle;
  Clones clones;
  const Context context;
  Administration administration{context.mirror, context.layout, context.store.catalog()};
  std::atomic<bool> etcd_full = false;
  Cloner cloner;
  Scrubber scrubber{context};

  // These are there while it is a member.
  std::unique_ptr<ReplicaManager> replica_manager;
  std::optional<PeerServer> server;
  std::vector<std::jthread> threads;
};

Cluster::Cluster(const Settings& settings, Transport& transport, std::shared_ptr<Mirror> mirror)
    : settings_(settings),
      transport_(transport),
      mirror_(std::move(mirror)),
      store_(std::make_shared<EtcdStore>(*mirror_, layout_, [this] { Spread(); })) {}

Cluster::~Cluster() = default;

Result<std::unique_ptr<Cluster>> Cluster::Open(const Settings& settings, Platform platform,
                                               const std::function<bool()>& interrupted) {
  std::unique_ptr<Cluster> cluster(
      new Cluster(settings, platform.transport, TRY(OpenMirror(settings, platform, interrupted))));
  TRY(cluster->layout_.Follow(*cluster->mirror_));
  cluster->identity_ = std::make_unique<Identity>(
      *cluster, TRY(Enrol(settings, platform.disk, platform.env, platform.clock, *cluster->mirror_,
                          cluster->layout_)));
  return cluster;
}

Topology& Cluster::topology() { return identity_->topology; }

std::shared_ptr<SharedStore> Cluster::shared_store() const { return store_; }

std::shared_ptr<const void> Cluster::Attach(LocalStore& store, Peers& peers, ClusterDisk& disk) {
  parts_ = std::make_unique<Parts>(*this, store, peers, disk);
  return {this, [this](const void*) {
            Leave();
            parts_.reset();
          }};
}

Status Cluster::Join(std::span<const Address> bound) {
  // The migrations have run by now, so no password that they replace reaches this disk.
  TRY(mirror_->StartSaving());
  identity_->membership.Start(DescribeSelf(settings_, bound));
  parts_->replica_manager = TRY(ReplicaManager::Start(parts_->context));
  parts_->server.emplace(parts_->context,
                         [this](int64_t revision) { parts_->replica_manager->Settle(revision); });
  NoteJoined(true);
  AwaitCondition(kLongestJoining, [&] { return CheckMember().has_value(); });
  TRY(CheckMember());
  TRY(mirror_->Await(identity_->membership.session().id));
  parts_->StartChores();
  return {};
}

void Cluster::HandOver() {
  parts_->context.peers.Hurry();
  if (!identity_->membership.AnnounceLeaving()) return;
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
  parts_->context.peers.Stop();
  parts_->threads.clear();
  parts_->server.reset();
  NoteJoined(false);
  parts_->replica_manager.reset();
  identity_->membership.End();
}

void Cluster::AcceptPeer(Incoming incoming) { parts_->server->Accept(std::move(incoming)); }

Administration& Cluster::administration() { return parts_->administration; }

Health Cluster::health() const {
  const auto now = layout();
  Health health =
      HealthOf(*now, FindReplicaTargets(*now, parts_->context.store.catalog()),
               parts_->context.store.storage().live.Get()->min_in_sync, parts_->etcd_full);
  if (!CheckMember()) health.colour = Health::Colour::kRed;
  return health;
}

std::vector<Clone> Cluster::ListClones() { return parts_->cloner.ListAll(); }

Status Cluster::CheckMember() const { return identity_->membership.Check(); }

void Cluster::NoteJoined(bool joined) {
  const WriteLock lock(spreading_);
  joined_ = joined;
}

void Cluster::Spread() {
  const ReadLock lock(spreading_);
  if (!joined_) return;
  // The coordinator may have died just now.
  AwaitCondition(settings_.cluster_lease * 2, [&] {
    const auto now = layout();
    return std::ranges::all_of(
        parts_->context.store.catalog().AllOwners(), [&](const Catalog::Owner& owner) {
          return now->FindPlacement(owner.bucket(owner.generation.bucket_count - 1).storage()) !=
                 nullptr;
        });
  });
  pb::Request request;
  request.set_revision(mirror_->newest());
  request.set_settle(true);
  Credentials credentials = identity_->credentials;
  credentials.timeout = kSpreadTimeout;
  const auto ask = [&](ServerId id, const Member& member) -> Status {
    const auto channel = TRY(transport_.Connect(id, member.peer, credentials, {}));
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
