#include "link.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "base/bytes.h"

namespace freshet::client {
namespace {

int32_t CodeOfFailure(Errc code) {
  if (code == Errc::kUnauthenticated) return ErrorCode::AUTHENTICATE_EXCEPTION;
  if (code == Errc::kInvalidConfig) return ErrorCode::CLIENT_ERROR;
  return code == Errc::kTimedOut ? ErrorCode::REQUEST_TIME_OUT : ErrorCode::NETWORK_EXCEPTION;
}

int16_t NewestVersion(ApiKey key) {
  if (key == ApiKey::kPutKv) return 2;
  return key == ApiKey::kLookup || key == ApiKey::kPrefixLookup ? 1 : 0;
}

}  // namespace

Outcome<std::unique_ptr<Link>> Link::Open(const Endpoint& server,
                                          const fluss::Configuration& config, Deadline deadline) {
  deadline = std::min(deadline, After(config.connect_timeout_ms));
  std::optional<ClientSocket::Tls> tls;
  if (config.security_ssl_enabled) tls = {config.security_ssl_ca_file};
  auto socket = ClientSocket::Connect(server.host, server.port, tls, deadline);
  if (!socket)
    return Failed(CodeOfFailure(socket.error().code), "cannot connect to {}: {}", server,
                  socket.error().message);
  std::unique_ptr<Link> link(new Link(*std::move(socket), server));
  link->versions_ = TRY(ReadApiVersions(TRY(link->Call(ApiVersions(), deadline))));
  if (boost::iequals(config.security_protocol, "sasl")) {
    const std::string token =
        '\0' + config.security_sasl_username + '\0' + config.security_sasl_password;
    TRY(link->Call(Authenticate("PLAIN", token), deadline));
  }
  return link;
}

void Link::Send(Request request, Deadline deadline, Callback done) {
  const auto version = versions_.find(request.key);
  if (version == versions_.end()) {
    done(Failed(ErrorCode::UNSUPPORTED_VERSION, "the server at {} lacks the call with API key {}",
                server_, std::to_underlying(request.key)));
    return;
  }
  if (broken()) {
    done(Lost("it has closed"));
    return;
  }
  const auto id = static_cast<int32_t>(next_id_++ & INT32_MAX);
  RequestHeader{RequestHeader::kSize + request.body.size(), request.key,
                std::min(version->second, NewestVersion(request.key)), id}
      .Write(unsent_.emplace_back());
  unsent_.push_back(std::move(request.body));
  awaited_[id] = {deadline, std::move(done)};
  // A failure shows again in Pump().
  std::ignore = Flush();
}

void Link::Pump() {
  if (broken()) return;
  // Replies that came before a failure count.
  Done sound = Receive().and_then([&] { return Flush(); });
  const auto now = Steady::now();
  if (sound &&
      std::ranges::any_of(awaited_, [&](auto& each) { return each.second.deadline <= now; })) {
    sound = Failed(ErrorCode::REQUEST_TIME_OUT, "the server at {} did not answer in time", server_);
  }
  if (sound) return;
  socket_.reset();
  for (auto& [id, awaited] : std::exchange(awaited_, {}))
    awaited.done(std::unexpected(sound.error()));
}

Outcome<std::string> Link::Call(Request request, Deadline deadline) {
  std::optional<Outcome<std::string>> reply;
  Send(std::move(request), deadline, [&](Outcome<std::string> body) { reply = std::move(body); });
  for (Link* self = this; !reply; Pump()) Await({&self, 1}, deadline);
  return *std::move(reply);
}

void Link::Await(std::span<Link* const> links, Deadline until, int also) {
  std::vector<pollfd> events = {{also, POLLIN, 0}};
  for (const Link* link : links) {
    events.push_back({link->broken() ? -1 : link->socket_->descriptor(),
                      static_cast<short>(link->unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0});
    for (const auto& [id, awaited] : link->awaited_) until = std::min(until, awaited.deadline);
  }
  Poll(events, until);
}

Done Link::Flush() {
  while (!unsent_.empty()) {
    const std::string_view rest = std::string_view(unsent_.front()).substr(sent_);
    const bool more = unsent_.size() > 1 && !unsent_[1].empty();
    if (!rest.empty()) {
      const Result<size_t> count = socket_->Send(rest, more);
      if (!count) return Lost(count.error().message);
      if (*count == 0) return {};
      sent_ += *count;
    }
    if (sent_ < unsent_.front().size()) continue;
    unsent_.pop_front();
    sent_ = 0;
  }
  return {};
}

Done Link::Receive() {
  while (true) {
    const size_t wanted = header_ ? header_->frame_size - ReplyHeader::kSize : ReplyHeader::kSize;
    Extend(incoming_, wanted - incoming_.size());
    if (received_ < wanted) {
      const Result<size_t> count = socket_->Receive({&incoming_[received_], wanted - received_});
      if (!count) return Lost(count.error().message);
      if (*count == 0) return {};
      received_ += *count;
      continue;
    }
    received_ = 0;
    std::string whole = std::exchange(incoming_, {});
    if (!header_) {
      const Result<ReplyHeader> header = ReplyHeader::Parse(whole);
      if (!header || !awaited_.contains(header->id)) return Lost("what it sends is not a reply");
      header_ = *header;
      continue;
    }
    const ReplyHeader header = *std::exchange(header_, std::nullopt);
    awaited_.extract(header.id).mapped().done(header.kind == ReplyHeader::Kind::kSuccess
                                                  ? Outcome<std::string>(std::move(whole))
                                                  : std::unexpected(ReadError(whole)));
  }
}

std::unexpected<Fault> Link::Lost(std::string_view why) const {
  return Failed(ErrorCode::NETWORK_EXCEPTION, "the connection to {} is lost: {}", server_, why);
}

}  // namespace freshet::client
