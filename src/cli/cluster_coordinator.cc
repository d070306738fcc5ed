#include "cli/cluster_coordinator.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>
#include <thread>

#include "base/background.h"
#include "lake/tiering/messages.h"

namespace freshet {
namespace {

// The pause after no node had a job. It is well below the time for which a server's own worker
// leaves a job to a remote one.
constexpr Millis kAskInterval(100);
constexpr Millis kWatchInterval(1000);

}  // namespace

// One address at which a node may be reached: a bootstrap address, or one that a node advertises.
struct ClusterCoordinator::Route {
  enum class State : uint8_t {
    kUntried,
    kAnswering,
    kSilent,
    kRetired,  // It is silent and no member has it, so its watcher has ended.
  };

  void Complain(const Error& error) {
    if (std::exchange(complaint, error.message) != error.message)
      spdlog::warn("cannot ask for work, and will try again: {}", complaint);
  }

  Address address;
  bool bootstrap = false;
  std::unique_ptr<RpcClient> client;
  std::unique_ptr<Coordinator> coordinator;

  State state = State::kUntried;
  std::optional<int32_t> node;
  std::stop_source calls;  // Once it is stopped, calls fail instead of waiting for the node.
  std::chrono::steady_clock::time_point next_ask;
  std::string complaint;  // The failure that was logged last.

  std::jthread watcher;
};

ClusterCoordinator::ClusterCoordinator(RpcClient::Options options) : options_(std::move(options)) {
  const MutexLock lock(mutex_);
  for (const Address& address : options_.addresses) AddRoute(address, std::nullopt);
}

ClusterCoordinator::~ClusterCoordinator() {
  // A watcher that has been stopped changes nothing, but it needs the lock to find that out.
  MutexLock lock(mutex_);
  for (const auto& route : routes_) route->watcher.request_stop();
  lock.Unlock();
  for (const auto& route : routes_) route->watcher.join();
}

RpcClient::Options ClusterCoordinator::OptionsFor(const Address& address) const {
  RpcClient::Options options = options_;
  options.addresses = {address};
  return options;
}

void ClusterCoordinator::AddRoute(const Address& address, std::optional<int32_t> node) {
  Route& route = *routes_.emplace_back(std::make_shared<Route>());
  route.address = address;
  route.bootstrap = !node;
  route.node = node;
  route.client = std::make_unique<RpcClient>(OptionsFor(address));
  route.coordinator =
      NewRemoteCoordinator([this, &route](const TierMessage& request, TierUrgency urgency) {
        MutexLock lock(mutex_);
        const RpcClient::Patience patience{.stop = route.calls.get_token()};
        lock.Unlock();
        return route.client->Call(
            urgency == TierUrgency::kAtOnce ? ApiKey::kTierRenew : ApiKey::kTierCall, request,
            patience);
      });
  route.watcher = std::jthread([this, &route](const std::stop_token& stop) { Watch(route, stop); });
}

void ClusterCoordinator::Watch(Route& route, const std::stop_token& stop) {
  // It has a connection of its own, as the server may have closed one that the jobs left idle.
  RpcClient client(OptionsFor(route.address));
  for (; !stop.stop_requested(); Sleep(kWatchInterval, stop)) {
    const Result<RpcClient::Nodes> nodes = client.ListNodes({kAnswerTime, stop});
    const MutexLock lock(mutex_);
    if (stop.stop_requested()) return;
    if (nodes) {
      NoteAnswer(route, *nodes);
    } else {
      NoteSilence(route, nodes.error());
    }
    if (route.state == Route::State::kRetired) return;
  }
}

void ClusterCoordinator::NoteAnswer(Route& route, const RpcClient::Nodes& nodes) {
  route.state = Route::State::kAnswering;
  route.node = nodes.answering;
  if (route.calls.stop_requested()) route.calls = std::stop_source();
  members_ = nodes.advertised;
  std::erase_if(routes_, [](const auto& each) { return each->state == Route::State::kRetired; });
  // A node that is alone has just been reached, whatever address it advertises.
  if (members_.size() == 1) return;
  for (const auto& [node, address] : members_) {
    const auto has_it = [&](const auto& each) {
      return !each->bootstrap && each->address == address;
    };
    if (std::ranges::none_of(routes_, has_it)) AddRoute(address, node);
  }
}

void ClusterCoordinator::NoteSilence(Route& route, const Error& error) {
  const bool wanted =
      route.bootstrap || std::ranges::contains(members_ | std::views::values, route.address);
  route.state = wanted ? Route::State::kSilent : Route::State::kRetired;
  route.Complain(error);
  // The threads that wait for this node are freed only if they could work for another.
  const auto is_alternative = [&](const auto& other) {
    return other->state == Route::State::kAnswering && other->node != route.node;
  };
  if (!wanted || std::ranges::any_of(routes_, is_alternative)) route.calls.request_stop();
}

std::vector<std::shared_ptr<ClusterCoordinator::Route>> ClusterCoordinator::RoutesToAsk() {
  const MutexLock lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  std::vector<std::shared_ptr<Route>> chosen;
  for (const auto& route : routes_) {
    // A bootstrap address may be a load balancer's, which would spread one job's calls over the
    // nodes. So it is used only for a node that cannot be reached at an address of its own.
    const auto replaces_it = [&](const auto& other) {
      return !other->bootstrap && other->node == route->node &&
             (other->state == Route::State::kUntried || other->state == Route::State::kAnswering);
    };
    if (route->state == Route::State::kAnswering && route->next_ask <= now &&
        (!route->bootstrap || std::ranges::none_of(routes_, replaces_it)))
      chosen.push_back(route);
  }
  return chosen;
}

Result<std::optional<Job>> ClusterCoordinator::Take(const Claim& claim) {
  const std::vector<std::shared_ptr<Route>> routes = RoutesToAsk();
  MutexLock lock(mutex_);
  // The node after the one that last gave such a job comes first, so that a busy node starves none.
  size_t& turn = turns_[claim.kind];
  const size_t first = turn;
  for (size_t i = 0; i < routes.size(); ++i) {
    const size_t index = (first + i) % routes.size();
    const std::shared_ptr<Route>& route = routes[index];
    lock.Unlock();
    Result<std::optional<Job>> job = route->coordinator->Take(claim);
    lock.Relock();
    if (!job) {
      route->Complain(job.error());
      route->next_ask = std::chrono::steady_clock::now() + kWatchInterval;
      continue;
    }
    route->complaint.clear();
    if (!*job) continue;
    turn = index + 1;
    jobs_[(*job)->id] = route;
    return job;
  }
  lock.Unlock();
  Sleep(kAskInterval, {});
  return std::nullopt;
}

Result<std::shared_ptr<ClusterCoordinator::Route>> ClusterCoordinator::RouteOf(
    const std::string& job) {
  const MutexLock lock(mutex_);
  if (const auto found = jobs_.find(job); found != jobs_.end()) return found->second;
  return Fail(Errc::kCancelled, "the job has ended");
}

Result<std::vector<std::string>> ClusterCoordinator::Renew(const std::string& job) {
  return TRY(RouteOf(job))->coordinator->Renew(job);
}

Status ClusterCoordinator::Finish(const std::string& job, const Result<Outcome>& outcome) {
  const std::shared_ptr<Route> route = TRY(RouteOf(job));
  Status status = route->coordinator->Finish(job, outcome);
  const MutexLock lock(mutex_);
  jobs_.erase(job);
  return status;
}

Result<RoundPlan> ClusterCoordinator::Begin(const std::string& job, const Progress& held,
                                            bool every_change) {
  return TRY(RouteOf(job))->coordinator->Begin(job, held, every_change);
}

Result<OffsetSet> ClusterCoordinator::Open(const std::string& job, size_t piece) {
  return TRY(RouteOf(job))->coordinator->Open(job, piece);
}

Result<std::shared_ptr<arrow::RecordBatch>> ClusterCoordinator::Next(const std::string& job,
                                                                     size_t piece) {
  return TRY(RouteOf(job))->coordinator->Next(job, piece);
}

}  // namespace freshet
