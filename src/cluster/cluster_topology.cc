#include "cluster/cluster_topology.h"

#include <ranges>

#include "base/bytes.h"
#include "peer/peer.pb.h"
#include "table/internal_buckets.h"

namespace freshet::cluster {
namespace {

constexpr size_t kMaxIdleChannels = 16;

// It must be the same on every node. A checksum alone would keep the servers in a few orders.
uint64_t Affinity(std::string_view job, ServerId server) {
  uint64_t bits = uint64_t{Crc32c(job)} << 32 | static_cast<uint32_t>(server);
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15;
  return bits;
}

}  // namespace

class ClusterTopology::Connection final : public PeerConnection {
 public:
  Connection(ClusterTopology& topology, ServerId server, std::stop_token stop)
      : topology_(topology), server_(server), stop_(std::move(stop)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override;

  Result<std::string> Ask(std::string_view method, std::string request, const GoOn& go_on) override;

 private:
  ClusterTopology& topology_;
  const ServerId server_;
  const std::stop_token stop_;
  std::unique_ptr<Channel> channel_;
  int64_t session_ = 0;  // The other node's.
  bool holds_ = false;
  bool broken_ = false;
};

ClusterTopology::Connection::~Connection() {
  if (!channel_ || broken_) return;
  pb::Request request;
  request.set_let_go(true);
  if (holds_ && !channel_->Send(request)) return;
  const MutexLock lock(topology_.mutex_);
  if (auto& idle = topology_.idle_[server_]; idle.size() < kMaxIdleChannels)
    idle.emplace_back(session_, std::move(channel_));
}

Result<std::string> ClusterTopology::Connection::Ask(std::string_view method, std::string request,
                                                     const GoOn& go_on) {
  const auto session_now = [&] {
    const auto layout = topology_.layout_.Get();
    const Member* member = layout->FindMember(server_);
    return member ? member->session : 0;
  };
  const auto is_worth_it = [&]() -> Status {
    TRY(topology_.membership_.Check());
    if (broken_ || session_now() != session_ || session_ == 0)
      return Fail(Errc::kBusy, "it has gone");
    return go_on ? go_on() : Status();
  };
  const auto connect = [&]() -> Status {
    session_ = session_now();
    TRY(is_worth_it());
    MutexLock lock(topology_.mutex_);
    for (auto& idle = topology_.idle_[server_]; !channel_ && !idle.empty(); idle.pop_back()) {
      if (idle.back().first == session_ && idle.back().second->IsQuiet({}))
        channel_ = std::move(idle.back().second);
    }
    lock.Unlock();
    const auto layout = topology_.layout_.Get();
    if (const Member* member = layout->FindMember(server_); member && !channel_)
      channel_ =
          TRY(topology_.transport_.Connect(server_, member->peer, topology_.credentials_, stop_));
    return {};
  };

  pb::Response response;
  const auto exchange = [&]() -> Status {
    if (!channel_ && !broken_) TRY(connect());
    TRY(is_worth_it());
    pb::Request envelope;
    envelope.set_revision(topology_.mirror_.newest());
    pb::Request::Call& call = *envelope.mutable_call();
    call.set_method(method);
    call.set_session(topology_.membership_.session().id);
    call.set_checksum(Crc32c(request));
    call.set_body(std::move(request));
    TRY(channel_->Send(envelope));
    TRY(channel_->Await(is_worth_it));
    TRY(channel_->Receive(response));
    if (response.answer().checksum() != Crc32c(response.answer().body()))
      return Fail(Errc::kChecksumMismatch, "its answer has changed on the way");
    return topology_.mirror_.Await(response.answer().revision());
  };
  if (const Status status = exchange(); !status) {
    broken_ = true;
    return Fail(Errc::kNotLeader, "cannot reach server {}: {}", server_, status.error().message);
  }
  pb::Response::Answer& answer = *response.mutable_answer();
  holds_ = answer.holds();
  if (!answer.has_error()) return std::move(*answer.mutable_body());
  return std::unexpected(Error{static_cast<Errc>(answer.error()), answer.body()});
}

std::unique_ptr<PeerConnection> ClusterTopology::Connect(ServerId server, std::stop_token stop) {
  return std::make_unique<Connection>(*this, server, std::move(stop));
}

Servers ClusterTopology::Members() const {
  return {std::from_range, layout_.Get()->members | std::views::keys};
}

bool ClusterTopology::IsAnyDown() const {
  const auto layout = layout_.Get();
  return std::ranges::any_of(layout->servers, [&](const auto& server) {
    return server.second.tag != Tag::kPermanentOffline && !layout->FindMember(server.first);
  });
}

ServerId ClusterTopology::OwnerOf(std::string_view job) const {
  const auto layout = layout_.Get();
  if (layout->members.empty()) return kNobody;
  return std::ranges::max(layout->members | std::views::keys, {}, [&](ServerId id) {
    return std::pair(layout->IsAvailable(id), Affinity(job, id));
  });
}

Topology::Replicas ClusterTopology::ReplicasOf(StorageId bucket) const {
  const auto layout = layout_.Get();
  const Placement* placement = layout->FindPlacement(bucket);
  if (!placement) return {};
  return {layout->LeaderOf(*placement), placement->epoch, placement->in_sync, placement->majority(),
          std::ranges::contains(placement->replicas, self())};
}

std::vector<BucketId> ClusterTopology::Leaderless(TableId table) const {
  const auto layout = layout_.Get();
  std::vector<BucketId> found;
  for (const auto& placement : layout->placements | std::views::values) {
    if (placement->bucket.table == table && layout->LeaderOf(*placement) == kNobody)
      found.push_back(placement->bucket);
  }
  return found;
}

std::vector<BucketId> ClusterTopology::CommitLogs() const {
  const auto layout = layout_.Get();
  std::vector<BucketId> logs;
  for (int32_t number = 0; number < kMaxCommitLogs; ++number) {
    const BucketId log = CommitLogBucket(number);
    if (layout->FindPlacement(log.storage())) logs.push_back(log);
  }
  return logs;
}

}  // namespace freshet::cluster
