#include "base/client_socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

namespace freshet {
namespace {

bool WouldBlock() { return errno == EAGAIN || errno == EINTR; }

std::unexpected<Error> Broken(int error = errno) {
  return Fail(Errc::kIo, "{}", std::generic_category().message(error));
}

std::unexpected<Error> Closed() { return Fail(Errc::kIo, "the server has closed it"); }

std::unexpected<Error> TlsBroken() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason ? Fail(Errc::kIo, "TLS: {}", reason) : Closed();
}

// OpenSSL's own way to a socket would raise SIGPIPE in the program that has this library.
BIO* NewQuietBio(int* descriptor) {
  static BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "socket");
    BIO_meth_set_write(method, [](BIO* bio, const char* bytes, int size) {
      const ssize_t count = send(*static_cast<int*>(BIO_get_data(bio)), bytes, size, MSG_NOSIGNAL);
      BIO_clear_retry_flags(bio);
      if (count < 0 && WouldBlock()) BIO_set_retry_write(bio);
      return static_cast<int>(count);
    });
    BIO_meth_set_ctrl(method, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return method;
  }();
  BIO* bio = BIO_new(kMethod);
  BIO_set_data(bio, descriptor);
  BIO_set_init(bio, 1);
  return bio;
}

// Of a read or a write that has moved `count` bytes.
Result<size_t> TlsOutcome(const SSL* tls, int returned, size_t count) {
  const int why = SSL_get_error(tls, returned);
  if (why == SSL_ERROR_NONE) return count;
  if (why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE) return 0;
  return TlsBroken();
}

}  // namespace

void Poll(std::span<pollfd> events, ClientSocket::Deadline until) {
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(until - std::chrono::steady_clock::now());
  poll(events.data(), events.size(),
       static_cast<int>(std::clamp<int64_t>(left.count(), 0, 60'000)));
}

Result<std::unique_ptr<ClientSocket>> ClientSocket::Connect(const std::string& host, int32_t port,
                                                            const std::optional<Tls>& tls,
                                                            Deadline deadline) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found))
    return Fail(Errc::kIo, "{}", gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> addresses(found, freeaddrinfo);
  const auto reach = [&](const addrinfo& address) -> Result<std::unique_ptr<ClientSocket>> {
    const int opened = socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (opened < 0) return Broken();
    std::unique_ptr<ClientSocket> own(new ClientSocket(opened));
    if (connect(opened, address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS)
      return Broken();
    TRY(own->Await(POLLOUT, deadline));
    int error = 0;
    socklen_t size = sizeof(error);
    getsockopt(opened, SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) return Broken(error);
    constexpr int kOn = 1;
    setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof(kOn));
    return own;
  };
  auto reached = reach(*found);
  for (const addrinfo* next = found->ai_next; !reached && next != nullptr; next = next->ai_next)
    reached = reach(*next);
  if (reached && tls) TRY((*reached)->Secure(host, *tls, deadline));
  return reached;
}

ClientSocket::~ClientSocket() { close(descriptor_); }

Status ClientSocket::Secure(const std::string& host, const Tls& tls, Deadline deadline) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  if (!context) return TlsBroken();
  if ((tls.ca_file.empty() ? SSL_CTX_set_default_verify_paths(context.get())
                           : SSL_CTX_load_verify_file(context.get(), tls.ca_file.c_str())) != 1) {
    ERR_clear_error();
    return Fail(Errc::kInvalidConfig, "cannot read certificates in PEM from {}", tls.ca_file);
  }
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_mode(context.get(),
                   SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  // Frames have lengths, so one that is cut short shows by itself.
  SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
  tls_.reset(SSL_new(context.get()), SSL_free);
  if (!tls_) return TlsBroken();
  SSL_set_bio(tls_.get(), BIO_new_socket(descriptor_, BIO_NOCLOSE), NewQuietBio(&descriptor_));
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), host.c_str()) != 1 &&
      (SSL_set1_host(tls_.get(), host.c_str()) != 1 ||
       SSL_set_tlsext_host_name(tls_.get(), host.c_str()) != 1))
    return TlsBroken();
  while (true) {
    ERR_clear_error();
    const int why = SSL_get_error(tls_.get(), SSL_connect(tls_.get()));
    if (why == SSL_ERROR_NONE) return {};
    if (why != SSL_ERROR_WANT_READ && why != SSL_ERROR_WANT_WRITE) break;
    TRY(Await(why == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline));
  }
  const Error broken = TlsBroken().error();
  if (const long verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK)
    return Fail(Errc::kUnauthenticated, "its certificate is not trusted: {}",
                X509_verify_cert_error_string(verdict));
  return Fail(Errc::kIo, "it does not speak TLS: {}", broken.message);
}

Result<size_t> ClientSocket::Send(std::string_view bytes, bool more_follow) {
  if (tls_) {
    size_t count = 0;
    ERR_clear_error();
    const int returned = SSL_write_ex(tls_.get(), bytes.begin(), bytes.size(), &count);
    return TlsOutcome(tls_.get(), returned, count);
  }
  const ssize_t count =
      send(descriptor_, bytes.begin(), bytes.size(), MSG_NOSIGNAL | (more_follow ? MSG_MORE : 0));
  if (count < 0 && !WouldBlock()) return Broken();
  return std::max<ssize_t>(count, 0);
}

Result<size_t> ClientSocket::Receive(std::span<char> into) {
  if (tls_) {
    size_t count = 0;
    ERR_clear_error();
    const int returned = SSL_read_ex(tls_.get(), into.data(), into.size(), &count);
    return TlsOutcome(tls_.get(), returned, count);
  }
  const ssize_t count = recv(descriptor_, into.data(), into.size(), 0);
  if (count == 0) return Closed();
  if (count < 0 && !WouldBlock()) return Broken();
  return std::max<ssize_t>(count, 0);
}

Status ClientSocket::Await(short event, Deadline deadline) const {
  for (pollfd state{descriptor_, event, 0}; state.revents == 0; Poll({&state, 1}, deadline)) {
    if (std::chrono::steady_clock::now() >= deadline)
      return Fail(Errc::kTimedOut, "it did not answer in time");
  }
  return {};
}

}  // namespace freshet
