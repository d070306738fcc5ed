#include "server/tls.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

namespace freshet {
namespace {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using asio::ip::tcp;

constexpr Millis kHandshakeTime = std::chrono::seconds(10);
// How long a client may go on sending once the server has said all.
constexpr Millis kLingerTime = std::chrono::minutes(1);
constexpr size_t kRecordBytes = 16 << 10;
constexpr char kHandshakeRecord = 22;

// One connection. It lasts while bytes can still pass in either direction.
class Relay : public std::enable_shared_from_this<Relay> {
 public:
  Relay(tcp::socket socket, std::shared_ptr<PendingConnections::Entry> pending,
        std::shared_ptr<ssl::context> context, Millis idle_limit)
      : pending_(std::move(pending)),
        context_(std::move(context)),
        outer_(std::move(socket), *context_),
        inner_(outer_.get_executor()),
        timer_(outer_.get_executor()),
        idle_limit_(idle_limit) {}
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { pending_->BeforeClose(outer_.next_layer().native_handle()); }

  // `client` has no socket yet.
  static asio::awaitable<void> Run(std::shared_ptr<Relay> self, Accepted client,
                                   std::function<void(Accepted)> serve) {
    self->CloseAfter(kHandshakeTime);
    char first = 0;
    const auto [silent, count] = co_await self->outer_.next_layer().async_receive(
        asio::buffer(&first, 1), tcp::socket::message_peek, asio::as_tuple);
    if (silent) co_return;
    if (first != kHandshakeRecord) {
      client.socket = std::move(self->outer_.next_layer());
      client.lacks_tls = true;
      serve(std::move(client));
      co_return;
    }
    const auto [refused] =
        co_await self->outer_.async_handshake(ssl::stream_base::server, asio::as_tuple);
    if (refused || !self->Pair(client.socket)) co_return;
    self->timer_.cancel();
    serve(std::move(client));
    asio::co_spawn(self->inner_.get_executor(), Encrypt(self), asio::detached);
    co_await self->Decrypt();
  }

 private:
  // They pass for TCP's, of which nothing is asked but to move bytes.
  bool Pair(tcp::socket& other) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
    inner_.assign(tcp::v4(), ends[0]);
    other.assign(tcp::v4(), ends[1]);
    return true;
  }

  asio::awaitable<void> Decrypt() {
    for (std::vector<char> bytes(kRecordBytes);;) {
      const auto [ended, count] =
          co_await outer_.async_read_some(asio::buffer(bytes), asio::as_tuple);
      if (ended) break;
      const auto [closed, written] =
          co_await asio::async_write(inner_, asio::buffer(bytes, count), asio::as_tuple);
      if (closed) break;
    }
    shutdown(inner_.native_handle(), SHUT_WR);
  }

  static asio::awaitable<void> Encrypt(std::shared_ptr<Relay> self) {
    for (std::vector<char> bytes(kRecordBytes);;) {
      const auto [ended, count] =
          co_await self->inner_.async_read_some(asio::buffer(bytes), asio::as_tuple);
      if (ended) break;
      self->CloseAfter(self->idle_limit_);
      const auto [gone, written] =
          co_await asio::async_write(self->outer_, asio::buffer(bytes, count), asio::as_tuple);
      self->timer_.cancel();
      if (!gone) continue;
      self->Close();
      co_return;
    }
    self->CloseAfter(kLingerTime);
    // The client may still be sending a body, so its own goodbye is not waited for.
    SSL_set_shutdown(self->outer_.native_handle(), SSL_RECEIVED_SHUTDOWN);
    self->outer_.async_shutdown(
        [self](auto /*error*/) { shutdown(self->outer_.next_layer().native_handle(), SHUT_WR); });
    SSL_set_shutdown(self->outer_.native_handle(), SSL_SENT_SHUTDOWN);
  }

  void CloseAfter(Millis time) {
    timer_.expires_after(time);
    timer_.async_wait([weak = weak_from_this()](const boost::system::error_code& cancelled) {
      if (const auto self = cancelled ? nullptr : weak.lock()) self->Close();
    });
  }

  void Close() {
    boost::system::error_code ignored;
    pending_->BeforeClose(outer_.next_layer().native_handle());
    std::ignore = outer_.next_layer().close(ignored);
    std::ignore = inner_.close(ignored);
  }

  std::shared_ptr<PendingConnections::Entry> pending_;
  std::shared_ptr<ssl::context> context_;
  ssl::stream<tcp::socket> outer_;
  tcp::socket inner_;
  asio::steady_timer timer_;
  Millis idle_limit_;
};

}  // namespace

Result<std::shared_ptr<Tls>> Tls::Load(const Settings& settings) {
  std::shared_ptr<Tls> tls(new Tls(settings));
  const MutexLock lock(tls->mutex_);
  TRY(tls->Refresh());
  return tls;
}

Status Tls::Refresh() {
  const std::string& certificate = settings_.certificate_file;
  const std::string& key = settings_.key_file;
  std::error_code missing;
  const Times times{std::filesystem::last_write_time(certificate, missing),
                    std::filesystem::last_write_time(key, missing)};
  if (std::exchange(read_, times) == times) return {};
  auto context = std::make_shared<ssl::context>(ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  SSL_CTX_set_options(context->native_handle(), SSL_OP_NO_RENEGOTIATION);
  // OpenSSL would ask the terminal.
  context->set_password_callback([](auto...) { return std::string(); });
  boost::system::error_code error;
  if (context->use_certificate_chain_file(certificate, error))
    return Fail(Errc::kInvalidConfig, "cannot read a certificate in PEM from {}: {}", certificate,
                error.message());
  if (context->use_private_key_file(key, ssl::context::pem, error) ||
      SSL_CTX_check_private_key(context->native_handle()) != 1)
    return Fail(Errc::kInvalidConfig,
                "{} cannot be read, or is not the key of {} in PEM with no passphrase", key,
                certificate);
  context_ = std::move(context);
  return {};
}

void Tls::Accept(Accepted client, std::function<void(Accepted)> serve) {
  const MutexLock lock(mutex_);
  if (const Status read = Refresh(); !read)
    spdlog::warn("keeping the last certificate: {}", read.error().message);
  const auto executor = client.socket.get_executor();
  auto relay = std::make_shared<Relay>(std::exchange(client.socket, tcp::socket(executor)),
                                       client.pending, context_, settings_.max_idle_time);
  asio::co_spawn(executor, Relay::Run(std::move(relay), std::move(client), std::move(serve)),
                 asio::detached);
}

}  // namespace freshet
