#include "server/rpc_server.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_future.hpp>
#include <deque>
#include <thread>

#include "server/connection.h"
#include "server/tls.h"

namespace freshet {

namespace asio = boost::asio;

struct RpcServer::Threads {
  std::deque<asio::io_context> contexts;
  // It holds a socket that belongs to one of the others, so it is destroyed before them.
  asio::io_context accepting{1};
  SlowWorkThreads slow;
  size_t next = 0;
  std::vector<std::jthread> running;
};

RpcServer::RpcServer(Service& service) : service_(service), threads_(std::make_unique<Threads>()) {
  const int32_t configured = service.settings().network_threads;
  const uint32_t count =
      configured > 0 ? configured : std::max(std::thread::hardware_concurrency(), 1U);
  for (uint32_t i = 0; i < count; ++i) threads_->contexts.emplace_back(1);
}

Result<std::unique_ptr<RpcServer>> RpcServer::Bind(Service& service) {
  std::unique_ptr<RpcServer> server(new RpcServer(service));
  Threads& threads = *server->threads_;
  for (const Listener& listener : service.settings().listeners) {
    server->addresses_.push_back(TRY(Listen(
        threads.accepting, service.settings(), listener.bind,
        listener.tls ? TRY(Tls::Load(service.settings())) : nullptr,
        [&]() -> asio::io_context& {
          return threads.contexts[threads.next++ % threads.contexts.size()];
        },
        [&](Accepted client) {
          ServeConnection(std::move(client), listener, service, threads.slow);
        })));
  }
  return server;
}

void RpcServer::Start() {
  const auto run = [&](asio::io_context& context) {
    threads_->running.emplace_back(
        [&context, work = asio::make_work_guard(context)] { context.run(); });
  };
  for (asio::io_context& context : threads_->contexts) run(context);
  run(threads_->accepting);
}

void RpcServer::StopTakingRequests() {
  service_.stopping = true;
  threads_->accepting.stop();
  if (threads_->running.empty()) return;
  for (asio::io_context& context : threads_->contexts) asio::post(context, asio::use_future).get();
  threads_->slow.hashing.join();
  threads_->slow.metadata.join();
  threads_->slow.blocking.join();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out, as the process ends.
RpcServer::~RpcServer() {
  threads_->accepting.stop();
  for (asio::io_context& context : threads_->contexts) asio::post(context, [&] { context.stop(); });
}

}  // namespace freshet
