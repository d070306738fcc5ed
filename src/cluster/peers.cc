#include "cluster/peers.h"

#include <future>
#include <ranges>

#include "base/background.h"

namespace freshet {
namespace {

using std::chrono::steady_clock;

constexpr Millis kPersistPause{25};
constexpr Millis kHurriedPatience{1000};
constexpr Millis kMoments{2000};
constexpr Millis kLongestEngagement{5000};

}  // namespace

bool IsFailover(const Error& error) {
  using enum Errc;
  return std::ranges::contains(std::array{kNotLeader, kTooFewReplicas, kTooFewReplicasAfterWrite},
                               error.code);
}

Peers::Session::Session(Peers& peers, ServerId server) : peers_(peers) {
  if (server != peers.self()) connection_ = peers.topology_.Connect(server, peers.stop());
}

Result<std::string> Peers::Session::AskBytes(std::string_view method, std::string request,
                                             const GoOn& go_on) {
  return connection_ ? connection_->Ask(method, std::move(request), go_on)
                     : peers_.Answer(method, request, held_);
}

bool Peers::Owns(std::string_view job) const {
  return OwnerOf(job) == self() && topology_.CheckMember();
}

bool Peers::IsMember(ServerId server) const {
  return std::ranges::contains(topology_.Members(), server);
}

Peers::Serving Peers::Serve(const std::string& name, Handler handler) {
  return Offer(name, [handler = std::move(handler)](std::string_view request, Held&,
                                                    const std::stop_token& stop) {
    return handler(request, stop);
  });
}

Peers::Serving Peers::Offer(const std::string& name, Method method) {
  const auto offered = std::make_shared<Offered>(std::move(method));
  const MutexLock lock(mutex_);
  methods_[name] = offered;
  return {this, [offered](const void*) {
            offered->stop.request_stop();
            const WriteLock ended(offered->running);
          }};
}

Result<std::string> Peers::Answer(std::string_view name, std::string_view request, Held& held) {
  MutexLock lock(mutex_);
  const auto found = methods_.find(name);
  const std::shared_ptr<Offered> offered = found == methods_.end() ? nullptr : found->second;
  lock.Unlock();
  if (!offered) return Fail(Errc::kUnsupported, "server {} has no call {}", self(), name);
  const ReadLock running(offered->running);
  const std::stop_callback pass_on(stop(), [&] { offered->stop.request_stop(); });
  const auto stopping = [&] { return Fail(Errc::kNotLeader, "server {} is stopping", self()); };
  if (offered->stop.stop_requested()) return stopping();
  Result<std::string> answer = offered->method(request, held, offered->stop.get_token());
  if (!answer && answer.error().code == Errc::kCancelled && offered->stop.stop_requested())
    return stopping();
  return answer;
}

Result<std::string> Peers::Ask(ServerId server, std::string_view method, std::string_view request,
                               const std::stop_token& stop) {
  return Session(*this, server).AskBytes(method, std::string(request), [&]() -> Status {
    TRY(CheckNotStopped(stop, "request"));
    return {};
  });
}

std::map<ServerId, std::string> Peers::AskOthers(std::string_view method,
                                                 std::string_view request) {
  const GoOn go_on = [end = steady_clock::now() + kMoments]() -> Status {
    if (steady_clock::now() > end) return Fail(Errc::kTimedOut, "it does not answer");
    return {};
  };
  std::map<ServerId, std::future<Result<std::string>>> asked;
  for (const ServerId id : topology_.Members()) {
    if (id == self()) continue;
    asked[id] = std::async(std::launch::async, [&, id] {
      return Session(*this, id).AskBytes(method, std::string(request), go_on);
    });
  }
  std::map<ServerId, std::string> answers;
  for (auto& [id, future] : asked) {
    if (Result<std::string> answer = future.get()) answers[id] = *std::move(answer);
  }
  return answers;
}

Status Peers::Persist(const std::function<Status()>& attempt, const Patience& patience) {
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

Result<ServerId> Peers::LeaderOf(const BucketId& bucket) const {
  TRY(buckets_.CheckExists(bucket));
  if (const ServerId leader = topology_.ReplicasOf(bucket.storage()).leader; leader != kNobody)
    return leader;
  const auto table = TRY(TableOf(*storage_.catalog, bucket));
  return Fail(Errc::kNotLeader, "bucket {} of table {} has no leader", bucket.index, table->path);
}

Status Peers::CheckLed(TableId table) const {
  for (const BucketId& bucket : topology_.Leaderless(table)) {
    if (const auto leader = LeaderOf(bucket); !leader && !IsDrop(leader.error()))
      return std::unexpected(leader.error());
  }
  return {};
}

// Each leader's buckets are tried again on their own, since the call that one leader is still
// answering may be waiting for what another has failed to do.
Status Peers::AtLeaders(std::span<const BucketId> buckets, const LeaderAsker& ask,
                        const Patience& patience) {
  const auto attempt = [&]() -> Status {
    Status led;
    std::map<ServerId, std::vector<BucketId>> groups;
    for (const BucketId& id : buckets) {
      const Result<ServerId> leader = LeaderOf(id);
      if (!leader && IsDrop(leader.error())) continue;
      if (!leader) led = std::unexpected(leader.error());
      groups[leader.value_or(kNobody)].push_back(id);
    }
    if (groups.size() == 1) {
      TRY(led);
      return ask(groups.begin()->first, groups.begin()->second).transform_error([](Error error) {
        // The catalog will have it by the next attempt.
        if (IsDrop(error)) error.code = Errc::kNotLeader;
        return error;
      });
    }
    std::vector<std::future<Status>> answers;
    answers.reserve(groups.size());
    for (const std::vector<BucketId>& own : groups | std::views::values)
      answers.push_back(std::async(answers.empty() ? std::launch::deferred : std::launch::async,
                                   [&] { return AtLeaders(own, ask, patience); }));
    for (std::future<Status>& answer : answers) TRY(answer.get());
    return {};
  };
  return Persist(attempt, patience);
}

Result<std::shared_ptr<Bucket>> Peers::FindReplica(const BucketId& id) const {
  if (topology_.ReplicasOf(id.storage()).here) return buckets_.FindAny(id);
  return Fail(Errc::kNotLeader, "server {} has no replica of the bucket", self());
}

Result<LedBucket> Peers::FindLed(const BucketId& id) const {
  const std::shared_ptr<Bucket> bucket = TRY(FindReplica(id));
  return LedBucket{bucket, TRY(bucket->CheckServing())};
}

void Peers::Stop() {
  for (const auto end = steady_clock::now() + kLongestEngagement;
       engaged > 0 && steady_clock::now() < end;)
    Sleep(kPersistPause, stop());
  stop_.request_stop();
}

}  // namespace freshet
