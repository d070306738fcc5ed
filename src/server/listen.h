#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <functional>

#include "base/result.h"
#include "base/settings.h"

namespace freshet {

// Binds `address`, and accepts on `context` for as long as that runs. Each socket belongs to the
// context that `place` returns. Returns the address with the port that was bound.
Result<Address> Listen(boost::asio::io_context& context, const Address& address,
                       std::function<boost::asio::io_context&()> place,
                       std::function<void(boost::asio::ip::tcp::socket)> serve);

}  // namespace freshet
