#include "link.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <system_error>

#include "base/bytes.h"

namespace freshet::client {
namespace {

bool WouldBlock() { return errno == EAGAIN || errno == EINTR; }
std::string Reason(int error = errno) { return std::generic_category().message(error); }

void Poll(std::span<pollfd> events, Deadline until) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Steady::now());
  poll(events.data(), events.size(),
       static_cast<int>(std::clamp<int64_t>(left.count(), 0, 60'000)));
}

// Returns 0 or the system's error.
int Connect(int socket, const addrinfo& address, Deadline deadline) {
  if (connect(socket, address.ai_addr, address.ai_addrlen) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  for (pollfd event{socket, POLLOUT, 0}; event.revents == 0; Poll({&event, 1}, deadline)) {
    if (Steady::now() >= deadline) return ETIMEDOUT;
  }
  int error = 0;
  socklen_t size = sizeof(error);
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

Outcome<int> Connect(const Endpoint& server, Deadline deadline) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(server.host.c_str(), std::to_string(server.port).c_str(), &hints, &found)) {
    return Failed(ErrorCode::NETWORK_EXCEPTION, "cannot find {}: {}", server, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> addresses(found, freeaddrinfo);
  int error = 0;
  for (const addrinfo* address = found; address; address = address->ai_next) {
    const int opened = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    error = opened < 0 ? errno : Connect(opened, *address, deadline);
    if (error == 0) {
      constexpr int kOn = 1;
      setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof(kOn));
      return opened;
    }
    if (opened >= 0) close(opened);
  }
  return Failed(error == ETIMEDOUT ? ErrorCode::REQUEST_TIME_OUT : ErrorCode::NETWORK_EXCEPTION,
                "cannot connect to {}: {}", server, Reason(error));
}

int16_t NewestVersion(ApiKey key) {
  if (key == ApiKey::kPutKv) return 2;
  return key == ApiKey::kLookup || key == ApiKey::kPrefixLookup ? 1 : 0;
}

}  // namespace

Outcome<std::unique_ptr<Link>> Link::Open(const Endpoint& server,
                                          const fluss::Configuration& config, Deadline deadline) {
  deadline = std::min(deadline, After(config.connect_timeout_ms));
  const int socket = TRY(Connect(server, deadline));
  std::unique_ptr<Link> link(new Link(socket, server));
  link->versions_ = TRY(ReadApiVersions(TRY(link->Call(ApiVersions(), deadline))));
  if (boost::iequals(config.security_protocol, "sasl")) {
    const std::string token =
        '\0' + config.security_sasl_username + '\0' + config.security_sasl_password;
    TRY(link->Call(Authenticate("PLAIN", token), deadline));
  }
  return link;
}

Link::~Link() {
  if (!broken()) close(socket_);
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
  close(std::exchange(socket_, -1));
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
    events.push_back(
        {link->socket_, static_cast<short>(link->unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0});
    for (const auto& [id, awaited] : link->awaited_) until = std::min(until, awaited.deadline);
  }
  Poll(events, until);
}

Done Link::Flush() {
  while (!unsent_.empty()) {
    const std::string_view rest = std::string_view(unsent_.front()).substr(sent_);
    const bool more = unsent_.size() > 1 && !unsent_[1].empty();
    const ssize_t count =
        send(socket_, rest.begin(), rest.size(), MSG_NOSIGNAL | (more ? MSG_MORE : 0));
    if (count < 0) return WouldBlock() ? Done() : Lost(Reason());
    sent_ += count;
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
      const ssize_t count = recv(socket_, &incoming_[received_], wanted - received_, 0);
      if (count == 0) return Lost("the server has closed it");
      if (count < 0) return WouldBlock() ? Done() : Lost(Reason());
      received_ += count;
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
