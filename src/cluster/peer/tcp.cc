#include "cluster/peer/tcp.h"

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

constexpr int32_t kPeerVersion = 3;
constexpr Millis kGreetingTimeout{2000};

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

class TcpChannel final : public Channel {
 public:
  static Result<std::unique_ptr<Channel>> Connect(ServerId to, const Address& address,
                                                  const Credentials& credentials,
                                                  const std::stop_token& stop);
  static Result<std::unique_ptr<Channel>> Accept(int socket, const Credentials& credentials,
                                                 const std::stop_token& stop);
  TcpChannel(int socket, const std::stop_token& stop);
  ~TcpChannel() override;

  [[nodiscard]] ServerId peer() const override { return peer_; }
  [[nodiscard]] bool IsQuiet(Millis wait) const override;
  Status Read(std::span<char> into) override;

 protected:
  Status Write(std::string_view bytes, bool more) override;
  Status WriteSlice(const LogSlice& slice) override;

 private:
  void SetTimeout(int option, Millis timeout) const;
  Status Greet(const Credentials& credentials, bool connecting);

  const int socket_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
  std::shared_ptr<SSL> tls_;
  ServerId peer_ = kNobody;
};

TcpChannel::TcpChannel(int socket, const std::stop_token& stop) : socket_(socket) {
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

TcpChannel::~TcpChannel() {
  on_stop_.reset();
  close(socket_);
}

void TcpChannel::SetTimeout(int option, Millis timeout) const {
  const timeval time{timeout.count() / 1000, timeout.count() % 1000 * 1000};
  setsockopt(socket_, SOL_SOCKET, option, &time, sizeof(time));
}

Result<std::unique_ptr<Channel>> TcpChannel::Connect(ServerId to, const Address& address,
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
  auto channel =
      std::make_unique<TcpChannel>(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), stop);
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

Result<std::unique_ptr<Channel>> TcpChannel::Accept(int socket, const Credentials& credentials,
                                                    const std::stop_token& stop) {
  auto channel = std::make_unique<TcpChannel>(socket, stop);
  TRY(channel->Write("F", false));
  TRY(channel->Greet(credentials, false));
  channel->SetTimeout(SO_RCVTIMEO, {});
  return channel;
}

Status TcpChannel::Greet(const Credentials& credentials, bool connecting) {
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

Status TcpChannel::Write(std::string_view bytes, bool more) {
  while (!bytes.empty()) {
    const std::string_view piece = tls_ ? bytes.substr(0, kPieceBytes) : bytes;
    errno = EPROTO;
    const ssize_t count =
        tls_ ? SSL_write(tls_.get(), piece.begin(), static_cast<int>(piece.size()))
             : send(socket_, piece.begin(), piece.size(), MSG_NOSIGNAL | (more ? MSG_MORE : 0));
    if (count <= 0 && errno != EINTR) return Broken(count);
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return {};
}

Status TcpChannel::WriteSlice(const LogSlice& slice) {
  if (tls_) return Channel::WriteSlice(slice);
  for (uint64_t position = slice.extent.begin; position < slice.extent.end;) {
    auto from = static_cast<off_t>(position);
    const ssize_t count =
        sendfile(socket_, slice.file->descriptor(), &from, slice.extent.end - position);
    if (count == 0 || (count < 0 && errno != EINTR)) return Broken(count);
    position = from;
  }
  return {};
}

Status TcpChannel::Read(std::span<char> into) {
  while (!into.empty()) {
    errno = EPROTO;
    const ssize_t count = tls_ ? SSL_read(tls_.get(), into.data(),
                                          static_cast<int>(std::min(into.size(), kPieceBytes)))
                               : recv(socket_, into.data(), into.size(), MSG_WAITALL);
    if (count <= 0 && errno != EINTR) return Broken(count);
    into = into.subspan(std::max<ssize_t>(count, 0));
  }
  return {};
}

bool TcpChannel::IsQuiet(Millis wait) const {
  pollfd watched{.fd = socket_, .events = POLLIN};
  return (!tls_ || SSL_pending(tls_.get()) == 0) &&
         poll(&watched, 1, static_cast<int>(wait.count())) <= 0;
}

class Tcp final : public Transport {
 public:
  Result<std::unique_ptr<Channel>> Connect(ServerId to, const Address& address,
                                           const Credentials& credentials,
                                           const std::stop_token& stop) override {
    return TcpChannel::Connect(to, address, credentials, stop);
  }
};

}  // namespace

Transport& TcpTransport() {
  static Tcp tcp;
  return tcp;
}

Incoming IncomingOverTcp(int socket) { return std::bind_front(&TcpChannel::Accept, socket); }

}  // namespace freshet::cluster
