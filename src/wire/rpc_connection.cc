#include "wire/rpc_connection.h"

#include <algorithm>

#include "base/bytes.h"

namespace freshet {
namespace {

using Steady = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kStopCheckInterval(100);

Error TimedOut() { return {Errc::kTimedOut, "it did not answer in time"}; }

}  // namespace

void RpcConnection::Send(ApiKey key, int16_t version, std::string body, Deadline deadline,
                         Callback done) {
  if (broken()) {
    done(Fail(Errc::kIo, "it has closed"));
    return;
  }
  const auto id = static_cast<int32_t>(next_id_++ & INT32_MAX);
  RequestHeader{RequestHeader::kSize + body.size(), key, version, id}.Write(unsent_.emplace_back());
  unsent_.push_back(std::move(body));
  awaited_[id] = {deadline, std::move(done)};
  // A failure shows again in Pump().
  std::ignore = Flush();
}

void RpcConnection::Pump() {
  if (broken()) return;
  // Replies that came before a failure count.
  const Status sound = Receive().and_then([&] { return Flush(); });
  const auto late = [now = Steady::now()](auto& each) { return each.second.deadline <= now; };
  if (!sound) {
    Break({Errc::kIo, sound.error().message});
  } else if (std::ranges::any_of(awaited_, late)) {
    Break(TimedOut());
  }
}

void RpcConnection::Break(const Error& why) {
  socket_.reset();
  for (auto& [id, awaited] : std::exchange(awaited_, {})) awaited.done(std::unexpected(why));
}

Result<RpcConnection::Reply> RpcConnection::Call(ApiKey key, int16_t version, std::string body,
                                                 Deadline deadline, const std::stop_token& stop) {
  std::optional<Result<Reply>> reply;
  Send(key, version, std::move(body), deadline, [&](Result<Reply> got) { reply = std::move(got); });
  for (RpcConnection* self = this; !reply; stop.stop_requested() ? Break(TimedOut()) : Pump())
    Await({&self, 1}, stop.stop_possible() ? Steady::now() + kStopCheckInterval : deadline);
  return *std::move(reply);
}

void RpcConnection::Await(std::span<RpcConnection* const> connections, Deadline until, int also) {
  std::vector<pollfd> events = {{also, POLLIN, 0}};
  for (const RpcConnection* each : connections) {
    events.push_back({each->broken() ? -1 : each->socket_->descriptor(),
                      static_cast<short>(each->unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0});
    for (const auto& [id, awaited] : each->awaited_) until = std::min(until, awaited.deadline);
  }
  Poll(events, until);
}

Status RpcConnection::Flush() {
  while (!unsent_.empty()) {
    const std::string_view rest = std::string_view(unsent_.front()).substr(sent_);
    const bool more = unsent_.size() > 1 && !unsent_[1].empty();
    if (!rest.empty()) {
      const size_t count = TRY(socket_->Send(rest, more));
      if (count == 0) return {};
      sent_ += count;
    }
    if (sent_ < unsent_.front().size()) continue;
    unsent_.pop_front();
    sent_ = 0;
  }
  return {};
}

Status RpcConnection::Receive() {
  while (true) {
    const size_t wanted = header_ ? header_->frame_size - ReplyHeader::kSize : ReplyHeader::kSize;
    Extend(incoming_, wanted - incoming_.size());
    if (received_ < wanted) {
      const size_t count = TRY(socket_->Receive({&incoming_[received_], wanted - received_}));
      if (count == 0) return {};
      received_ += count;
      continue;
    }
    received_ = 0;
    std::string whole = std::exchange(incoming_, {});
    if (!header_) {
      const Result<ReplyHeader> header = ReplyHeader::Parse(whole);
      if (!header || !awaited_.contains(header->id))
        return Fail(Errc::kIo, "what it sends is not a reply");
      header_ = *header;
      continue;
    }
    const ReplyHeader header = *std::exchange(header_, std::nullopt);
    awaited_.extract(header.id).mapped().done(
        Reply{header.kind != ReplyHeader::Kind::kSuccess, std::move(whole)});
  }
}

}  // namespace freshet
