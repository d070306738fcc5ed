#include "server/http_server.h"

#include <spdlog/spdlog.h>

#include <list>
#include <thread>

#include "server/listen.h"

namespace freshet {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

constexpr size_t kMaxConnections = 1024;

}  // namespace

struct HttpServer::State {
  struct Connection {
    tcp::socket socket;
    bool busy = false;
    bool done = false;
    std::jthread thread;
  };

  void Accept(tcp::socket socket, Millis idle_limit) {
    boost::system::error_code error;
    const std::string peer = socket.remote_endpoint(error).address().to_string();
    if (error || socket.set_option(tcp::no_delay(true), error)) return;
    const std::scoped_lock lock(mutex);
    connections.remove_if([](const Connection& connection) { return connection.done; });
    if (connections.size() == kMaxConnections) {
      socket.send(
          asio::buffer(std::string_view("HTTP/1.1 503 Too many connections\r\nContent-Length: "
                                        "0\r\nConnection: close\r\n\r\n")),
          0, error);
      return;
    }
    Connection& connection = connections.emplace_back(std::move(socket));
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
    std::unique_lock lock(mutex);
    const std::optional<HttpServices> own = services;
    connection.busy = own.has_value();
    lock.unlock();
    try {
      own ? RouteHttp(*own, exchange) : exchange.Reply(503, "text/plain", "starting or stopping\n");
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
      state.context, settings.http, [&]() -> asio::io_context& { return state.context; },
      [&](tcp::socket socket) { state.Accept(std::move(socket), settings.max_idle_time); }));
  state.thread = std::jthread([&] { state.context.run(); });
  return server;
}

void HttpServer::Attach(const HttpServices& services) {
  const std::scoped_lock lock(state_->mutex);
  state_->services.emplace(services);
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
}

}  // namespace freshet
