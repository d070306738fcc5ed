#include "server/http_server.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <thread>

#include "server/listen.h"
#include "server/metrics.h"

namespace freshet {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;

using Request = http::request<http::empty_body>;
using Response = http::response<http::string_body>;

Response Text(http::status status, std::string body) {
  Response response(status, 11, std::move(body));
  response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
  return response;
}

Response Route(const Request& request, Service* service) {
  const std::string_view target = request.target();
  const std::string_view path = target.substr(0, target.find('?'));
  if (path != "/healthz" && path != "/metrics") {
    return Text(http::status::not_found, "the paths are /healthz and /metrics\n");
  }
  if (request.method() != http::verb::get && request.method() != http::verb::head) {
    Response response = Text(http::status::method_not_allowed, "use GET\n");
    response.set(http::field::allow, "GET, HEAD");
    return response;
  }
  if (!service) return Text(http::status::service_unavailable, "starting or stopping\n");
  if (path == "/metrics") return Text(http::status::ok, RenderMetrics(*service));
  const Status health = service->node.CheckHealth();
  return health ? Text(http::status::ok, "ok\n")
                : Text(http::status::service_unavailable, health.error().message + "\n");
}

// A request that cannot be read ends the coroutine with an exception, which closes the socket.
asio::awaitable<void> Serve(boost::beast::tcp_stream stream, Service* const* service) {
  boost::beast::flat_buffer buffer;
  for (bool open = true; open;) {
    stream.expires_after(std::chrono::seconds(30));
    Request request;
    co_await http::async_read(stream, buffer, request);
    Response response = Route(request, *service);
    open = request.keep_alive();
    response.keep_alive(open);
    response.prepare_payload();
    if (request.method() == http::verb::head) response.body().clear();
    co_await http::async_write(stream, response);
  }
}

}  // namespace

struct HttpServer::State {
  Service* service = nullptr;  // Used only on the thread.
  asio::io_context context{1};
  std::jthread thread;
};

HttpServer::HttpServer() : state_(std::make_unique<State>()) {}
HttpServer::~HttpServer() { state_->context.stop(); }

Result<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address) {
  std::unique_ptr<HttpServer> server(new HttpServer());
  State& state = *server->state_;
  server->address_ = TRY(Listen(
      state.context, address, [&]() -> asio::io_context& { return state.context; },
      [&](asio::ip::tcp::socket socket) {
        asio::co_spawn(state.context,
                       Serve(boost::beast::tcp_stream(std::move(socket)), &state.service),
                       asio::detached);
      }));
  state.thread = std::jthread([&] { state.context.run(); });
  return server;
}

void HttpServer::Attach(Service* service) {
  asio::post(state_->context, asio::use_future([&] { state_->service = service; })).get();
}

}  // namespace freshet
