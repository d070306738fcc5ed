#pragma once

#include <poll.h>

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

struct ssl_st;

namespace freshet {

// A connection to a server, perhaps under TLS. Once it is made, no call blocks. Not thread-safe.
class ClientSocket {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  struct Tls {
    std::string ca_file;  // In PEM. Empty for the system's authorities.
  };

  // Fails with kUnauthenticated for a certificate that is not to be trusted for that host, with
  // kInvalidConfig for other faults of the settings, and otherwise with kTimedOut or kIo.
  static Result<std::unique_ptr<ClientSocket>> Connect(const std::string& host, int32_t port,
                                                       const std::optional<Tls>& tls,
                                                       Deadline deadline);
  ClientSocket(const ClientSocket&) = delete;
  ClientSocket& operator=(const ClientSocket&) = delete;
  ~ClientSocket();

  // Both return 0 if they would have to wait. After that Send() must be given the same bytes again.
  Result<size_t> Send(std::string_view bytes, bool more_follow);
  Result<size_t> Receive(std::span<char> into);

  // To be polled once a call has returned 0.
  [[nodiscard]] int descriptor() const { return descriptor_; }
  // Waits for POLLIN or POLLOUT.
  [[nodiscard]] Status Await(short event, Deadline deadline) const;

 private:
  explicit ClientSocket(int descriptor) : descriptor_(descriptor) {}
  Status Secure(const std::string& host, const Tls& tls, Deadline deadline);

  int descriptor_;
  std::shared_ptr<ssl_st> tls_;
};

// Waits for any of the events. It may return before one has come, and before the time.
void Poll(std::span<pollfd> events, ClientSocket::Deadline until);

}  // namespace freshet
