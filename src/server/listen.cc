#include "server/listen.h"

#include <spdlog/spdlog.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/steady_timer.hpp>

#include "server/tls.h"

namespace freshet {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

// Strangers must leave most file descriptors to the logs and to clients that have logged in.
size_t MaxPending(const Settings& settings) {
  return std::clamp<size_t>(settings.max_open_log_files / 4, 16, 1024);
}

asio::awaitable<void> Accept(tcp::acceptor acceptor, std::shared_ptr<PendingConnections> pending,
                             std::shared_ptr<Tls> tls, std::function<asio::io_context&()> place,
                             std::function<void(Accepted)> serve) {
  for (bool failing = false;;) {
    auto [error, socket] = co_await acceptor.async_accept(place(), asio::as_tuple);
    if (error && !failing) spdlog::warn("cannot accept connections for now: {}", error.message());
    failing = error.failed();
    if (failing) {
      asio::steady_timer pause(acceptor.get_executor(), std::chrono::milliseconds(100));
      co_await pause.async_wait(asio::as_tuple);
      continue;
    }
    Accepted client{std::move(socket)};
    client.remote = client.socket.remote_endpoint(error);
    if (!error) client.local = client.socket.local_endpoint(error);
    if (error || client.socket.set_option(tcp::no_delay(true), error)) continue;
    client.pending =
        pending->Add(client.socket.native_handle(), client.remote.address().to_string());
    tls ? tls->Accept(std::move(client), serve) : serve(std::move(client));
  }
}

}  // namespace

Result<Address> Listen(asio::io_context& context, const Settings& settings, const Address& address,
                       std::shared_ptr<Tls> tls, std::function<asio::io_context&()> place,
                       std::function<void(Accepted)> serve) {
  try {
    const auto found = tcp::resolver(context).resolve(address.host, std::to_string(address.port));
    // Java's clients prefer a name's IPv4 address.
    const auto v4 = std::ranges::find_if(
        found, [](const auto& entry) { return entry.endpoint().address().is_v4(); });
    tcp::acceptor acceptor(context, (v4 == found.end() ? found.begin() : v4)->endpoint());
    Address bound{address.host, acceptor.local_endpoint().port()};
    asio::co_spawn(
        context,
        Accept(std::move(acceptor), std::make_shared<PendingConnections>(MaxPending(settings)),
               std::move(tls), std::move(place), std::move(serve)),
        asio::detached);
    return bound;
  } catch (const boost::system::system_error& error) {
    return Fail(Errc::kInUse, "cannot listen on {}: {}", address, error.code().message());
  }
}

}  // namespace freshet
