#include "cluster/peer/link.h"

#include <spdlog/spdlog.h>

#include "base/background.h"
#include "cluster/peer/leader_state.h"
#include "peer/peer.pb.h"

namespace freshet::cluster {
namespace {

// Each part holds a file or two open.
constexpr size_t kMaxParts = 256;
constexpr uint64_t kMaxShippedBytes = 16 << 20;
constexpr uint64_t kMaxPartBytes = 4 << 20;
constexpr Millis kReconnectPause{100};

void Describe(const LeaderState::Order& order, pb::Request::Part& part) {
  part.set_committed(std::to_underlying(order.committed));
  part.set_batches_epoch(order.shipment.epoch);
  part.set_batches_size(order.shipment.batches.size());
  part.set_annex_size(order.shipment.annex.size());
  if (!order.probe) return;
  pb::Request::Probe& probe = *part.mutable_probe();
  probe.set_start(std::to_underlying(order.probe->lineage.start));
  for (const auto& [epoch, end] : order.probe->lineage.runs) {
    auto& run = *probe.add_runs();
    run.set_epoch(epoch);
    run.set_end(std::to_underlying(end));
  }
  probe.set_writers(order.probe->writers);
  probe.set_may_erase(order.may_erase);
  probe.set_lossless_since(order.probe->lossless_since);
}

}  // namespace

void Link::Notify(const std::weak_ptr<LeaderState>& leader_state) {
  const MutexLock lock(mutex_);
  if (!queued_.insert(leader_state).second) return;
  queue_.push_back(leader_state);
  notified_.notify_one();
}

void Link::Run(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  while (notified_.wait(lock, stop, [&] REQUIRES(mutex_) { return !queue_.empty(); }) &&
         !stop.stop_requested()) {
    std::vector<std::shared_ptr<LeaderState>> leader_states;
    for (; !queue_.empty() && leader_states.size() < kMaxParts; queue_.pop_front()) {
      queued_.erase(queue_.front());
      if (auto leader_state = queue_.front().lock())
        leader_states.push_back(std::move(leader_state));
    }
    lock.Unlock();
    Exchange(leader_states, stop);
    leader_states.clear();
    lock.Relock();
  }
}

Status Link::Connect(const Member& member, const std::stop_token& stop) {
  if (channel_ && session_ == member.session) return {};
  channel_.reset();
  channel_ = TRY(context_.transport.Connect(to_, member.peer, context_.credentials, stop));
  session_ = member.session;
  return {};
}

void Link::Exchange(std::span<const std::shared_ptr<LeaderState>> leader_states,
                    const std::stop_token& stop) {
  const auto layout = context_.layout.Get();
  const Member* member = layout->FindMember(to_);
  if (!member) return;
  std::vector<std::pair<LeaderState*, LeaderState::Order>> orders;
  pb::Response response;
  const auto exchange = [&]() -> Status {
    TRY(Connect(*member, stop));
    pb::Request request;
    std::vector<LogSlice> slices;
    const uint64_t share = std::min(kMaxShippedBytes / leader_states.size(), kMaxPartBytes);
    for (const std::shared_ptr<LeaderState>& leader_state : leader_states) {
      std::optional<LeaderState::Order> order = leader_state->Next(to_, session_, share);
      if (!order) continue;
      pb::Request::Part& part = *request.add_parts();
      part.set_owner(leader_state->bucket().id().storage().owner);
      part.set_bucket(leader_state->bucket().id().index);
      part.set_epoch(leader_state->epoch());
      Describe(*order, part);
      for (const LogSlice& slice : {order->shipment.batches, order->shipment.annex}) {
        if (slice.size() > 0) slices.push_back(slice);
      }
      orders.emplace_back(leader_state.get(), *std::move(order));
    }
    if (orders.empty()) return {};
    // Only now, so that it covers the schemas of those batches.
    request.set_revision(context_.mirror.newest());
    TRY(channel_->Send(request, slices));
    TRY(channel_->Receive(response));
    if (std::ssize(orders) == response.parts_size()) return {};
    return Fail(Errc::kBusy, "it is behind etcd");
  };
  if (leader_states.empty()) return;
  const Status status = exchange();
  if (std::exchange(failing_, !status) != failing_ && failing_ && !stop.stop_requested())
    spdlog::warn("cannot replicate to server {} at {}: {}", to_, member->peer,
                 status.error().message);
  if (!status) {
    channel_.reset();
    for (const auto& leader_state : orders | std::views::keys)
      leader_state->Missed(to_, status.error().message, false);
    Sleep(kReconnectPause, stop);
    return;
  }
  for (const auto& [sent, part] : std::views::zip(orders, response.parts())) {
    if (part.error().empty()) {
      sent.first->Heard(to_, sent.second, Offset{part.end()}, part.incomplete());
    } else {
      sent.first->Missed(to_, part.error(), part.lasting());
    }
  }
}

}  // namespace freshet::cluster
