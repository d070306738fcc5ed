#include "server/http_server.h"

#include <spdlog/spdlog.h>

#include <list>
#include <thread>

#include "base/mutex.h"
#include "server/activity.h"
#include "server/tls.h"

namespace freshet {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

// Of clients that have logged in. PendingConnections limits the others.
constexpr size_t kMaxConnections = 1024;
// Of both kinds, with those that have been shut down and have yet to end.
constexpr size_t kMaxThreads = 4 * kMaxConnections;

}  // namespace

struct HttpServer::State {
  struct Connection {
    Accepted client;
    const HttpExchange* request = nullptr;  // While the services are in use for one.
    std::chrono::steady_clock::time_point last_request;
    bool admitted = false;  // Whether it counts towards kMaxConnections.
    bool evicted = false;
    bool done = false;
    std::jthread thread;
  };

  void Accept(Accepted client, Millis idle_limit) {
    boost::system::error_code error;
    if (client.socket.native_non_blocking(false, error)) return;
    const MutexLock lock(mutex);
    connections.remove_if([](const Connection& connection) { return connection.done; });
    if (connections.size() == kMaxThreads) return;
    Connection& connection = connections.emplace_back(std::move(client));
    try {
      connection.thread =
          std::jthread([this, &connection, idle_limit] { Serve(connection, idle_limit); });
    } catch (const std::system_error& refusal) {
      spdlog::warn("cannot start a thread for an HTTP connection: {}", refusal.what());
      connections.pop_back();
    }
  }

  void Serve(Connection& connection, Millis idle_limit) {
    const int descriptor = connection.client.socket.native_handle();
    ServeHttp(descriptor, connection.client.remote.address().to_string(), idle_limit,
              [&](HttpExchange& exchange) { Handle(connection, exchange); });
    shutdown(descriptor, SHUT_RDWR);
    connection.client.pending->BeforeClose(descriptor);
    const MutexLock lock(mutex);
    if (std::exchange(connection.admitted, false)) --admitted;
    connection.done = true;
  }

  void Handle(Connection& connection, HttpExchange& exchange) {
    if (connection.client.lacks_tls) {
      ReplyWithError(exchange,
                     {Errc::kMalformed, "this port needs TLS; start its address with https://"});
      return;
    }
    exchange.admit = [this, &connection] { return Admit(connection); };
    MutexLock lock(mutex);
    const std::optional<HttpServices> own = services;
    connection.request = own ? &exchange : nullptr;
    lock.Unlock();
    try {
      own ? RouteHttp(*own, *activity, exchange)
          : exchange.Reply(503, "text/plain", "the server is starting or stopping\n");
    } catch (const std::exception& error) {
      spdlog::error("an HTTP request failed: {}", error.what());
    }
    lock.Relock();
    connection.request = nullptr;
    connection.last_request = std::chrono::steady_clock::now();
    idle.notify_all();
  }

  // A connection that has been evicted must start no work, as its client would get no reply.
  Status Admit(Connection& connection) {
    const MutexLock lock(mutex);
    if (connection.admitted) return {};
    if (connection.evicted || (admitted == kMaxConnections && !Evict()) ||
        !connection.client.pending->Admit())
      return Fail(Errc::kBusy, "the server is serving {} HTTP requests, which is the limit",
                  kMaxConnections);
    connection.admitted = true;
    ++admitted;
    return {};
  }

  // Shuts down the connection that has been idle longest, or else the newest whose body trickles:
  // an older one may be a load that a connector keeps open. False if all are at work.
  bool Evict() REQUIRES(mutex) {
    Connection* idlest = nullptr;
    Connection* trickling = nullptr;
    for (Connection& each : connections) {
      if (!each.admitted) continue;
      if (!each.request && (!idlest || each.last_request < idlest->last_request)) idlest = &each;
      if (each.request && each.request->Trickling()) trickling = &each;
    }
    Connection* const victim = idlest ? idlest : trickling;
    if (!victim) return false;
    shutdown(victim->client.socket.native_handle(), SHUT_RDWR);
    victim->admitted = false;
    victim->evicted = true;
    --admitted;
    return true;
  }

  asio::io_context context{1};
  Mutex mutex;
  std::condition_variable idle;
  std::optional<HttpServices> services GUARDED_BY(mutex);
  std::optional<Activity> activity;  // It is there while any request has the services.
  std::list<Connection> connections GUARDED_BY(mutex);
  size_t admitted GUARDED_BY(mutex) = 0;
  std::jthread thread;
};

HttpServer::HttpServer() : state_(std::make_unique<State>()) {}

HttpServer::~HttpServer() {
  state_->context.stop();
  state_->thread = {};
  for (State::Connection& connection : state_->connections)
    shutdown(connection.client.socket.native_handle(), SHUT_RDWR);
  for (State::Connection& connection : state_->connections) connection.thread = {};
}

Result<std::unique_ptr<HttpServer>> HttpServer::Start(const Settings& settings) {
  std::unique_ptr<HttpServer> server(new HttpServer());
  State& state = *server->state_;
  server->address_ = TRY(Listen(
      state.context, settings, settings.http,
      settings.http_tls ? TRY(Tls::Load(settings)) : nullptr,
      [&]() -> asio::io_context& { return state.context; },
      [&](Accepted client) { state.Accept(std::move(client), settings.max_idle_time); }));
  state.thread = std::jthread([&] { state.context.run(); });
  return server;
}

void HttpServer::Attach(const HttpServices& services) {
  const MutexLock lock(state_->mutex);
  state_->services.emplace(services);
  state_->activity.emplace(services);
}

void HttpServer::Detach() {
  MutexLock lock(state_->mutex);
  state_->services->loads.stopping = true;
  state_->services->sql.running().CancelAll();
  state_->services.reset();
  // A commit that is under way still gets its reply out.
  const auto finished = [&] REQUIRES(state_->mutex) {
    return std::ranges::none_of(state_->connections, [](const State::Connection& connection) {
      return connection.request != nullptr;
    });
  };
  for (int how = SHUT_RD; !finished(); how = SHUT_RDWR) {
    for (State::Connection& connection : state_->connections)
      shutdown(connection.client.socket.native_handle(), how);
    state_->idle.wait_for(lock, std::chrono::seconds(5), finished);
  }
  lock.Unlock();
  state_->activity.reset();
}

}  // namespace freshet
