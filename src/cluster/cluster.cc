#include "cluster/cluster.h"

#include <spdlog/spdlog.h>

#include <future>
#include <ranges>

#include "cluster/enrolment.h"
#include "cluster/etcd/store.h"
#include "cluster/peer/peer_server.h"
#include "cluster/steward.h"
#include "peer/peer.pb.h"

namespace freshet::cluster {
namespace {

constexpr Millis kLongestJoining{30'000};
constexpr Millis kLongestHandOver{10'000};
constexpr Millis kSpreadTimeout{2000};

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

}  // namespace

struct Cluster::Joined {
  Joined(Cluster& cluster, Member member)
      : credentials{cluster.settings_.server_id, cluster.secret_, cluster.settings_.cluster_tls,
                    cluster.settings_.max_replica_lag},
        membership(cluster.settings_, *cluster.mirror_, std::move(member)),
        context{*cluster.node_, *cluster.mirror_, cluster.layout_, membership, credentials},
        server(context, [this](int64_t revision) { steward->Settle(revision); }) {}

  const Credentials credentials;
  Membership membership;
  const Context context;
  std::unique_ptr<Steward> steward;
  PeerServer server;
};

Cluster::Cluster(const Settings& settings, std::shared_ptr<Mirror> mirror)
    : settings_(settings),
      mirror_(std::move(mirror)),
      administration_(*mirror_, layout_),
      store_(std::make_shared<EtcdStore>(*mirror_, layout_)) {}

Cluster::~Cluster() { Leave(); }

Result<std::unique_ptr<Cluster>> Cluster::Open(const Settings& settings, Disk& disk,
                                               rocksdb::Env& env, const Clock& clock,
                                               const std::function<bool()>& interrupted) {
  std::unique_ptr<Cluster> cluster(
      new Cluster(settings, TRY(Mirror::Open(TRY(Etcd::Open(settings)), interrupted))));
  TRY(cluster->layout_.Follow(*cluster->mirror_));
  cluster->secret_ = TRY(Enrol(settings, disk, env, clock, *cluster->mirror_, cluster->layout_));
  cluster->node_ = TRY(Node::Open(settings, disk, env, clock, cluster->store_));
  return cluster;
}

Status Cluster::Join(std::span<const Address> bound) {
  joined_ = std::make_unique<Joined>(*this, DescribeSelf(settings_, bound));
  joined_->steward = TRY(Steward::Start(joined_->context));
  store_->SetSpreader([this] { Spread(); });
  AwaitCondition(kLongestJoining, [&] { return CheckMember().has_value(); });
  TRY(CheckMember());
  return mirror_->Await(joined_->membership.session().id);
}

void Cluster::HandOver() {
  if (!joined_->membership.AnnounceLeaving()) return;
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
  store_->SetSpreader(nullptr);
  joined_.reset();
}

void Cluster::AcceptPeer(int socket) { joined_->server.Accept(socket); }

Status Cluster::CheckMember() const { return joined_->membership.Check(); }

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
  Credentials credentials = joined_->credentials;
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
  joined_->steward->Settle(request.revision());
}

}  // namespace freshet::cluster
