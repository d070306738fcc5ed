#include "server/http_server.h"

#include <spdlog/spdlog.h>

#include <list>
#include <thread>

#include "server/activity.h"
#include "server/tls.h"

namespace freshet {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

constexpr size_t kMaxConnections = 1024;

}  // namespace

struct HttpServer::State {
  struct Connection {
    tcp::socket socket;
    bool lacks_tls = false;
    bool busy = false;
    bool done = false;
    std::jthread thread;
  };

  void Accept(Accepted client, Millis idle_limit) {
    tcp::socket& socket = client.socket;
    const std::string peer = client.remote.address().to_string();
    boost::system::error_code error;
    if (socket.native_non_blocking(false, error)) return;
    const std::scoped_lock lock(mutex);
    connections.remove_if([](const Connection& connection) { return connection.done; });
    if (connections.size() == kMaxConnections) {
      socket.send(
          asio::buffer(std::string_view("HTTP/1.1 503 Too many connections\r\nContent-Length: "
                                        "0\r\nConnection: close\r\n\r\n")),
          0, error);
      return;
    }
    Connection& connection = connections.emplace_back(std::move(socket), client.lacks_tls);
    connection.thread = std::jthread([this, &connection, peer, idle_limit] {
      const int descriptor = connection.socket.native_handle();
      ServeHttp(descriptor, peer, idle_limit,
                [&](HttpExchange& exchange) { Handle(connection, exchange); });
      shutdown(descriptor, SHUT_RDWR);
      const std::scoped_lock ending(mutex);
      connection.done = true;
    });
  }

  void Handle(Connection& connection, HttpExchange& exchange) {
    if (connection.lacks_tls) {
      ReplyWithError(exchange,
                     {Errc::kMalformed, "this port needs TLS; start its address with https://"});
      return;
    }
    std::unique_lock lock(mutex);
    const std::optional<HttpServices> own = services;
    connection.busy = own.has_value();
    lock.unlock();
    try {
      own ? RouteHttp(*own, *activity, exchange)
          : exchange.Reply(503, "text/plain", "the server is starting or stopping\n");
    } catch (const std::exception& error) {
      spdlog::error("an HTTP request failed: {}", error.what());
    }
    lock.lock();
    connection.busy = false;
    idle.notify_all();
  }

  asio::io_context context{1};
  std::mutex mutex;
  std::condition_variable idle;
  std::optional<HttpServices> services;
  std::optional<Activity> activity;
  std::list<Connection> connections;
  std::jthread thread;
};

HttpServer::HttpServer() : state_(std::make_unique<State>()) {}

HttpServer::~HttpServer() {
  state_->context.stop();
  state_->thread = {};
  for (State::Connection& connection : state_->connections)
    shutdown(connection.socket.native_handle(), SHUT_RDWR);
  for (State::Connection& connection : state_->connections) connection.thread = {};
}

Result<std::unique_ptr<HttpServer>> HttpServer::Start(const Settings& settings) {
  std::unique_ptr<HttpServer> server(new HttpServer());
  State& state = *server->state_;
  server->address_ = TRY(Listen(
      state.context, settings.http, settings.http_tls ? TRY(Tls::Load(settings)) : nullptr,
      [&]() -> asio::io_context& { return state.context; },
      [&](Accepted client) { state.Accept(std::move(client), settings.max_idle_time); }));
  state.thread = std::jthread([&] { state.context.run(); });
  return server;
}

void HttpServer::Attach(const HttpServices& services) {
  const std::scoped_lock lock(state_->mutex);
  state_->services.emplace(services);
  state_->activity.emplace(services);
}

void HttpServer::Detach() {
  std::unique_lock lock(state_->mutex);
  state_->services->loads.stopping = true;
  state_->services->sql.running().CancelAll();
  state_->services.reset();
  // A commit that is under way still gets its reply out.
  const auto finished = [&] {
    return std::ranges::none_of(state_->connections, &State::Connection::busy);
  };
  for (int how = SHUT_RD; !finished(); how = SHUT_RDWR) {
    for (State::Connection& connection : state_->connections)
      shutdown(connection.socket.native_handle(), how);
    state_->idle.wait_for(lock, std::chrono::seconds(5), finished);
  }
  lock.unlock();
  state_->activity.reset();
}

}  // namespace freshet
