#pragma once

#include <filesystem>

#include "base/mutex.h"
#include "server/listen.h"

namespace boost::asio::ssl {
class context;
}

namespace freshet {

// Ends TLS in front of a port. It relays the plain bytes over a pair of local sockets, so what
// serves them needs no second way to read, write or send a file. Thread-safe.
class Tls {
 public:
  // The settings outlive it.
  static Result<std::shared_ptr<Tls>> Load(const Settings& settings);

  // Calls `serve` on the socket's context, unless the handshake fails.
  void Accept(Accepted client, std::function<void(Accepted)> serve);

 private:
  using Times = std::pair<std::filesystem::file_time_type, std::filesystem::file_time_type>;

  explicit Tls(const Settings& settings) : settings_(settings) {}
  // Reads the certificate and its key again if either has changed. A failure keeps the last.
  Status Refresh() REQUIRES(mutex_);

  const Settings& settings_;
  Mutex mutex_;
  std::optional<Times> read_ GUARDED_BY(mutex_);
  std::shared_ptr<boost::asio::ssl::context> context_ GUARDED_BY(mutex_);
};

}  // namespace freshet
