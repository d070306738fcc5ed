#include "cluster/peer/calls.h"

#include <future>
#include <ranges>

#include "base/background.h"
#include "peer/peer.pb.h"

namespace freshet::cluster {
namespace {

using std::chrono::steady_clock;

constexpr size_t kMaxIdleChannels = 16;
constexpr Millis kPersistPause{25};
constexpr Millis kHurriedPatience{1000};
constexpr Millis kMoments{2000};
constexpr Millis kLongestEngagement{5000};

bool IsFailover(const Error& error) {
  using enum Errc;
  return std::ranges::contains(std::array{kNotLeader, kTooFewReplicas, kTooFewReplicasAfterWrite},
                               error.code);
}

// It must be the same on every node. A checksum alone would keep the servers in a few orders.
uint64_t Affinity(std::string_view job, ServerId server) {
  uint64_t bits = uint64_t{Crc32c(job)} << 32 | static_cast<uint32_t>(server);
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15;
  return bits;
}

}  // namespace

Calls::PeerSession::~PeerSession() {
  if (!channel_ || broken_) return;
  pb::Request request;
  request.set_let_go(true);
  if (holds_ && !channel_->Send(request)) return;
  const std::scoped_lock lock(calls_.mutex_);
  if (auto& idle = calls_.idle_[server_]; idle.size() < kMaxIdleChannels)
    idle.emplace_back(session_, std::move(channel_));
}

Result<std::string> Calls::PeerSession::AskBytes(std::string_view method, std::string request,
                                                 const GoOn& go_on) {
  const Context& context = calls_.context;
  if (server_ == context.self()) return calls_.Answer(std::string(method), request, held_);
  const auto session_now = [&] {
    const auto layout = context.layout.Get();
    const Member* member = layout->FindMember(server_);
    return member ? member->session : 0;
  };
  const auto is_worth_it = [&]() -> Status {
    TRY(context.membership.Check());
    if (broken_ || session_now() != session_ || session_ == 0)
      return Fail(Errc::kBusy, "it has gone");
    return go_on ? go_on() : Status();
  };
  const auto connect = [&]() -> Status {
    session_ = session_now();
    TRY(is_worth_it());
    std::unique_lock lock(calls_.mutex_);
    for (auto& idle = calls_.idle_[server_]; !channel_ && !idle.empty(); idle.pop_back()) {
      if (idle.back().first == session_ && idle.back().second->IsQuiet())
        channel_ = std::move(idle.back().second);
    }
    lock.unlock();
    const auto layout = context.layout.Get();
    if (const Member* member = layout->FindMember(server_); member && !channel_)
      channel_ = TRY(Channel::Connect(server_, member->peer, context.credentials, calls_.stop()));
    return {};
  };

  pb::Response response;
  const auto exchange = [&]() -> Status {
    if (!channel_ && !broken_) TRY(connect());
    TRY(is_worth_it());
    pb::Request envelope;
    envelope.set_revision(context.mirror.newest());
    pb::Request::Call& call = *envelope.mutable_call();
    call.set_method(method);
    call.set_session(context.membership.session().id);
    call.set_checksum(Crc32c(request));
    call.set_body(std::move(request));
    TRY(channel_->Send(envelope));
    TRY(channel_->Await(is_worth_it));
    TRY(channel_->Receive(response));
    if (response.answer().checksum() != Crc32c(response.answer().body()))
      return Fail(Errc::kChecksumMismatch, "its answer has changed on the way");
    return context.mirror.Await(response.answer().revision());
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

int32_t Calls::OwnerOf(std::string_view job) const {
  const auto layout = context.layout.Get();
  if (layout->members.empty()) return kNobody;
  return std::ranges::max(layout->members | std::views::keys, {}, [&](ServerId id) {
    return std::pair(layout->IsAvailable(id), Affinity(job, id));
  });
}

bool Calls::Owns(std::string_view job) const {
  return OwnerOf(job) == context.self() && context.membership.Check();
}

bool Calls::IsMember(int32_t server) const {
  return context.layout.Get()->FindMember(server) != nullptr;
}

Peers::Serving Calls::Serve(const std::string& service, Handler handler) {
  return Offer(service, [handler = std::move(handler)](std::string_view request, Held&,
                                                       const std::stop_token& stop) {
    return handler(request, stop);
  });
}

Peers::Serving Calls::Offer(const std::string& name, Method method) {
  const auto offered = std::make_shared<Offered>(std::move(method));
  const std::scoped_lock lock(mutex_);
  methods_[name] = offered;
  return {this, [offered](const void*) {
            offered->stop.request_stop();
            const std::scoped_lock ended(offered->running);
          }};
}

Result<std::string> Calls::Answer(const std::string& name, std::string_view request, Held& held) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Offered> offered = methods_.contains(name) ? methods_.at(name) : nullptr;
  lock.unlock();
  if (!offered) return Fail(Errc::kUnsupported, "server {} has no call {}", context.self(), name);
  const std::shared_lock running(offered->running);
  const std::stop_callback pass_on(stop(), [&] { offered->stop.request_stop(); });
  const auto stopping = [&] {
    return Fail(Errc::kNotLeader, "server {} is stopping", context.self());
  };
  if (offered->stop.stop_requested()) return stopping();
  Result<std::string> answer = offered->method(request, held, offered->stop.get_token());
  if (!answer && answer.error().code == Errc::kCancelled && offered->stop.stop_requested())
    return stopping();
  return answer;
}

Result<std::string> Calls::Ask(int32_t server, std::string_view service, std::string_view request,
                               const std::stop_token& stop) {
  return PeerSession(*this, server).AskBytes(service, std::string(request), [&]() -> Status {
    TRY(CheckNotStopped(stop, "request"));
    return {};
  });
}

std::map<int32_t, std::string> Calls::AskOthers(std::string_view service,
                                                std::string_view request) {
  const GoOn go_on = [end = steady_clock::now() + kMoments]() -> Status {
    if (steady_clock::now() > end) return Fail(Errc::kTimedOut, "it does not answer");
    return {};
  };
  std::map<ServerId, std::future<Result<std::string>>> asked;
  const auto layout = context.layout.Get();
  for (const ServerId id : layout->members | std::views::keys) {
    if (id == context.self()) continue;
    asked[id] = std::async(std::launch::async, [&, id] {
      return PeerSession(*this, id).AskBytes(service, std::string(request), go_on);
    });
  }
  std::map<int32_t, std::string> answers;
  for (auto& [id, future] : asked) {
    if (Result<std::string> answer = future.get()) answers[id] = *std::move(answer);
  }
  return answers;
}

Status Calls::Persist(const std::function<Status()>& attempt, const Patience& patience) {
  for (std::optional<Lease::Time> first;; Sleep(kPersistPause, stop())) {
    const Status status = attempt();
    if (status || !IsFailover(status.error())) return status;
    if (!first) first = steady_clock::now();
    if (patience.go_on) TRY(patience.go_on());
    if (stop_.stop_requested() ||
        steady_clock::now() - *first >=
            (hurried_ ? std::min(patience.time, kHurriedPatience) : patience.time))
      return Fail(Errc::kBusy, "{}", status.error().message);
  }
}

Result<ServerId> Calls::LeaderOf(const BucketId& bucket) const {
  TRY(context.node.buckets().CheckExists(bucket));
  const auto layout = context.layout.Get();
  const Placement* placement = layout->FindPlacement(bucket.storage());
  if (placement && layout->LeaderOf(*placement) != kNobody) return placement->leader;
  const auto table = TRY(TableOf(context.node.catalog(), bucket));
  return Fail(Errc::kNotLeader, "bucket {} of table {} has no leader", bucket.index, table->path);
}

Status Calls::CheckLed(TableId table) const {
  const auto layout = context.layout.Get();
  for (const auto& placement : layout->placements | std::views::values) {
    if (placement->bucket.table != table || layout->LeaderOf(*placement) != kNobody) continue;
    if (const auto leader = LeaderOf(placement->bucket); !leader && !IsDrop(leader.error()))
      return std::unexpected(leader.error());
  }
  return {};
}

Status Calls::AtLeaders(std::span<const BucketId> buckets, const LeaderAsker& ask,
                        const Patience& patience) {
  std::vector<BucketId> left(std::from_range, buckets);
  const auto attempt = [&] {
    Status all;
    const auto note = [&](Error error) {
      // The catalog will have it by the next attempt.
      if (IsDrop(error)) error.code = Errc::kNotLeader;
      if (all || !IsFailover(error)) all = std::unexpected(std::move(error));
    };
    std::map<ServerId, std::vector<BucketId>> groups;
    for (const BucketId& id : std::exchange(left, {})) {
      if (const Result<ServerId> leader = LeaderOf(id)) {
        groups[*leader].push_back(id);
      } else if (!IsDrop(leader.error())) {
        note(leader.error());
        left.push_back(id);
      }
    }
    std::vector<std::future<Status>> answers;
    answers.reserve(groups.size());
    for (const auto& [server, own] : groups)
      answers.push_back(std::async(answers.empty() ? std::launch::deferred : std::launch::async,
                                   std::cref(ask), server, std::cref(own)));
    for (const auto& [answer, own] : std::views::zip(answers, groups | std::views::values)) {
      if (const Status status = answer.get(); !status) {
        note(status.error());
        left.append_range(own);
      }
    }
    return all;
  };
  return Persist(attempt, patience);
}

Result<std::shared_ptr<Bucket>> Calls::FindReplica(const BucketId& id) const {
  const auto layout = context.layout.Get();
  const Placement* placement = layout->FindPlacement(id.storage());
  if (placement != nullptr && std::ranges::contains(placement->replicas, context.self()))
    return context.node.buckets().FindAny(id);
  return Fail(Errc::kNotLeader, "server {} has no replica of the bucket", context.self());
}

Result<std::shared_ptr<Bucket>> Calls::FindLed(const BucketId& id) const {
  std::shared_ptr<Bucket> bucket = TRY(FindReplica(id));
  TRY(bucket->CheckServing());
  return bucket;
}

void Calls::Stop() {
  for (const auto end = steady_clock::now() + kLongestEngagement;
       engaged > 0 && steady_clock::now() < end;)
    Sleep(kPersistPause, stop());
  stop_.request_stop();
}

}  // namespace freshet::cluster
