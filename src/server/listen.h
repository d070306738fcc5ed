#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <functional>

#include "base/result.h"
#include "base/settings.h"
#include "server/pending_connections.h"

namespace freshet {

class Tls;

// A client's connection. Under TLS the socket is a local one that has the plain bytes.
struct Accepted {
  boost::asio::ip::tcp::socket socket;
  boost::asio::ip::tcp::endpoint remote;
  boost::asio::ip::tcp::endpoint local;
  bool lacks_tls = false;  // The port wants it, so the client is only to be told that.
  // Whoever serves the client admits it once it has logged in. It is destroyed before the socket.
  std::shared_ptr<PendingConnections::Entry> pending;
};

// Binds `address`, and accepts on `context` for as long as that runs. Each socket belongs to the
// context that `place` returns, and `serve` is called on one of the two. `tls` may be null. Returns
// the address with the port that was bound.
Result<Address> Listen(boost::asio::io_context& context, const Settings& settings,
                       const Address& address, std::shared_ptr<Tls> tls,
                       std::function<boost::asio::io_context&()> place,
                       std::function<void(Accepted)> serve);

}  // namespace freshet
