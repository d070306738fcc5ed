#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/thread_pool.hpp>

#include "server/call.h"

namespace freshet {

// Serves Fluss's protocol on a socket until it closes. `blocking` runs the calls that wait for the
// disk. The socket's context has one thread, and the other arguments outlive it.
void ServeConnection(boost::asio::ip::tcp::socket socket, const Listener& listener,
                     Service& service, boost::asio::thread_pool& blocking);

}  // namespace freshet
