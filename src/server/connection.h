#pragma once

#include <boost/asio/thread_pool.hpp>

#include "server/call.h"
#include "server/listen.h"

namespace freshet {

// Serves Fluss's protocol on a socket until it closes. `blocking` runs the calls that wait for the
// disk. The socket's context has one thread, and the other arguments outlive it.
void ServeConnection(Accepted client, const Listener& listener, Service& service,
                     boost::asio::thread_pool& blocking);

}  // namespace freshet
