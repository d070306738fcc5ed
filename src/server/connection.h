#pragma once

#include <boost/asio/thread_pool.hpp>

#include "server/call.h"
#include "server/listen.h"

namespace freshet {

// The threads for work that would hold up a network thread.
struct SlowWorkThreads {
  // For calls that may wait long: for a lake, another node or a scan. A connection has at most one.
  boost::asio::thread_pool blocking{8};
  boost::asio::thread_pool metadata{1};  // For calls that wait only for the meta store.
  boost::asio::thread_pool hashing{1};   // For passwords.
};

// Serves Fluss's protocol on a socket until it closes. The socket's context has one thread, and the
// other arguments outlive it.
void ServeConnection(Accepted client, const Listener& listener, Service& service,
                     SlowWorkThreads& threads);

}  // namespace freshet
