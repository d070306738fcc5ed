#include "cluster/peer/channel.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include <system_error>

#include "base/bytes.h"
#include "peer/peer.pb.h"
#include "wire/frame.h"

namespace freshet::cluster {
namespace {

constexpr int32_t kPeerVersion = 2;
constexpr Millis kGreetingTimeout{2000};
constexpr uint32_t kMaxMessageBytes = 1 << 30;
constexpr size_t kTlsPieceBytes = 256 << 10;

std::unexpected<Error> Broken(ssize_t outcome) {
  if (outcome == 0) return Fail(Errc::kBusy, "the connection was closed");
  return Fail(Errc::kBusy, "{}",
              errno == EAGAIN || errno == EINPROGRESS ? "it does not answer"
                                                      : std::generic_category().message(errno));
}

unsigned GiveKey(SSL* tls, unsigned char* key, unsigned room) {
  const std::string& secret = static_cast<const Credentials*>(SSL_get_app_data(tls))->secret;
  return static_cast<unsigned>(secret.copy(reinterpret_cast<char*>(key), room));
}

SSL_CTX* TlsContext() {
  static SSL_CTX* const kContext = [] {
    SSL_CTX* context = SSL_CTX_new(TLS_method());
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_psk_server_callback(context, [](SSL* tls, const char*, unsigned char* key,
                                                unsigned room) { return GiveKey(tls, key, room); });
    SSL_CTX_set_psk_client_callback(context, [](SSL* tls, const char*, char* identity, unsigned,
                                                unsigned char* key, unsigned room) {
      std::ranges::copy("freshet", identity);
      return GiveKey(tls, key, room);
    });
    return context;
  }();
  return kContext;
}

}  // namespace

Channel::Channel(int socket, const std::stop_token& stop) : socket_(socket) {
  on_stop_.emplace(stop, [socket] { shutdown(socket, SHUT_RDWR); });
  const auto set = [&](int level, int option, int value) {
    setsockopt(socket, level, option, &value, sizeof(value));
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, 30'000);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  SetTimeout(SO_SNDTIMEO, kGreetingTimeout);
  SetTimeout(SO_RCVTIMEO, kGreetingTimeout);
}

Channel::~Channel() {
  on_stop_.reset();
  close(socket_);
}

void Channel::SetTimeout(int option, Millis timeout) const {
  const timeval time{timeout.count() / 1000, timeout.count() % 1000 * 1000};
  setsockopt(socket_, SOL_SOCKET, option, &time, sizeof(time));
}

Result<std::unique_ptr<Channel>> Channel::Connect(ServerId to, const Address& address,
                                                  const Credentials& credentials,
                                                  const std::stop_token& stop) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), fmt::to_string(address.port).c_str(), &hints, &found))
    return Fail(Errc::kBusy, "{}: {}", address.host, gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> all(found, freeaddrinfo);
  // A listener binds a name's IPv4 address if it has one.
  for (addrinfo* next = found; next; next = next->ai_next) {
    if (next->ai_family == AF_INET && found->ai_family != AF_INET) found = next;
  }
  std::unique_ptr<Channel> channel(
      new Channel(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), stop));
  if (channel->socket_ < 0 || connect(channel->socket_, found->ai_addr, found->ai_addrlen) != 0)
    return Broken(-1);
  std::string request;
  RequestHeader{RequestHeader::kSize, ApiKey::kPeer}.Write(request);
  TRY(channel->Write(request, false));
  std::array<char, 1> handed_over{};
  TRY(channel->Read(handed_over));
  TRY(channel->Greet(credentials, true));
  if (channel->peer_ != to) return Fail(Errc::kBusy, "{} is server {}", address, channel->peer_);
  channel->SetTimeout(SO_RCVTIMEO, credentials.timeout);
  return channel;
}

Result<std::unique_ptr<Channel>> Channel::Accept(int socket, const Credentials& credentials,
                                                 const std::stop_token& stop) {
  std::unique_ptr<Channel> channel(new Channel(socket, stop));
  TRY(channel->Write("F", false));
  TRY(channel->Greet(credentials, false));
  channel->SetTimeout(SO_RCVTIMEO, {});
  return channel;
}

Status Channel::Greet(const Credentials& credentials, bool connecting) {
  tls_.reset(SSL_new(TlsContext()), SSL_free);
  SSL_set_app_data(tls_.get(), &credentials);
  SSL_set_fd(tls_.get(), socket_);
  // No certificate can stand in for the key: one side has none, and the other trusts no authority.
  if (connecting) SSL_set_verify(tls_.get(), SSL_VERIFY_PEER, nullptr);
  if ((connecting ? SSL_connect : SSL_accept)(tls_.get()) != 1)
    return Fail(Errc::kUnauthenticated, "it did not prove that it has the cluster's secret");
  pb::Hello hello;
  hello.set_version(kPeerVersion);
  hello.set_server(credentials.server);
  hello.set_encrypt(credentials.encrypt);
  TRY(Send(hello));
  TRY(Receive(hello));
  if (hello.version() != kPeerVersion)
    return Fail(Errc::kNewerFormat, "it speaks version {} between nodes, not {}", hello.version(),
                kPeerVersion);
  peer_ = hello.server();
  if (!credentials.encrypt && !hello.encrypt()) tls_.reset();
  SetTimeout(SO_SNDTIMEO, credentials.timeout);
  return {};
}

Status Channel::Write(std::string_view bytes, bool more) {
  while (!bytes.empty()) {
    const std::string_view piece = tls_ ? bytes.substr(0, kTlsPieceBytes) : bytes;
    errno = EPROTO;
    const ssize_t count =
        tls_ ? SSL_write(tls_.get(), piece.begin(), static_cast<int>(piece.size()))
             : send(socket_, piece.begin(), piece.size(), MSG_NOSIGNAL | (more ? MSG_MORE : 0));
    if (count <= 0 && errno != EINTR) return Broken(count);
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return {};
}

Status Channel::Write(const LogSlice& slice) {
  for (uint64_t position = slice.extent.begin; position < slice.extent.end;) {
    if (tls_) {
      buffer_.resize(std::min(slice.extent.end - position, kTlsPieceBytes));
      if (TRY(slice.file->Read(position, buffer_)) < buffer_.size()) return Broken(0);
      TRY(Write(buffer_, true));
      position += buffer_.size();
      continue;
    }
    auto from = static_cast<off_t>(position);
    const ssize_t count =
        sendfile(socket_, slice.file->descriptor(), &from, slice.extent.end - position);
    if (count == 0 || (count < 0 && errno != EINTR)) return Broken(count);
    position = from;
  }
  return {};
}

Status Channel::Send(const google::protobuf::MessageLite& message,
                     std::span<const LogSlice> following) {
  buffer_.clear();
  Put<uint32_t>(buffer_, message.ByteSizeLong());
  if (!message.AppendToString(&buffer_)) return Fail(Errc::kTooLarge, "a message is too large");
  TRY(Write(buffer_, !following.empty()));
  if (buffer_.capacity() > kTlsPieceBytes * 2) std::string().swap(buffer_);
  for (const LogSlice& slice : following) TRY(Write(slice));
  return {};
}

Status Channel::Read(std::span<char> into) {
  while (!into.empty()) {
    errno = EPROTO;
    const ssize_t count = tls_ ? SSL_read(tls_.get(), into.data(),
                                          static_cast<int>(std::min(into.size(), kTlsPieceBytes)))
                               : recv(socket_, into.data(), into.size(), MSG_WAITALL);
    if (count <= 0 && errno != EINTR) return Broken(count);
    into = into.subspan(std::max<ssize_t>(count, 0));
  }
  return {};
}

bool Channel::IsQuiet(Millis wait) const {
  pollfd watched{.fd = socket_, .events = POLLIN};
  return (!tls_ || SSL_pending(tls_.get()) == 0) &&
         poll(&watched, 1, static_cast<int>(wait.count())) <= 0;
}

Status Channel::Await(const std::function<Status()>& go_on) {
  while (IsQuiet(Millis(100))) TRY(go_on());
  return {};
}

Status Channel::Receive(google::protobuf::MessageLite& message) {
  std::array<char, sizeof(uint32_t)> prefix{};
  TRY(Read(prefix));
  const auto size = Load<uint32_t>(prefix.data());
  if (size > kMaxMessageBytes) return Fail(Errc::kTooLarge, "a message has {} bytes", size);
  buffer_.clear();
  TRY(Read({Extend(buffer_, size), size}));
  const bool parsed = message.ParseFromString(buffer_);
  if (buffer_.capacity() > kTlsPieceBytes * 2) std::string().swap(buffer_);
  if (parsed) return {};
  return Fail(Errc::kMalformed, "a message is malformed");
}

}  // namespace freshet::cluster
