#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>

#include "base/client_socket.h"
#include "wire/frame.h"

namespace freshet {

// A client's connection to a server's RPC port, on which requests may overlap. It has no thread:
// its owner waits for it and then calls Pump(). Not thread-safe.
class RpcConnection {
 public:
  using Deadline = ClientSocket::Deadline;
  struct Reply {
    bool refused = false;  // Whether the body is an ErrorResponse.
    std::string body;
  };
  // Gets kTimedOut or kIo if the connection has broken.
  using Callback = std::move_only_function<void(Result<Reply>)>;

  explicit RpcConnection(std::unique_ptr<ClientSocket> socket) : socket_(std::move(socket)) {}

  // `done` is called once, by this call or by Pump(), unless the connection is destroyed first. A
  // request that passes its deadline breaks the connection, and that fails all of the others.
  void Send(ApiKey key, int16_t version, std::string body, Deadline deadline, Callback done);
  // Sends and receives what it can without waiting.
  void Pump();
  // Sends one request and waits for its reply. A stop counts as the deadline.
  Result<Reply> Call(ApiKey key, int16_t version, std::string body, Deadline deadline,
                     const std::stop_token& stop = {});

  [[nodiscard]] bool broken() const { return socket_ == nullptr; }
  [[nodiscard]] size_t in_flight() const { return awaited_.size(); }

  // Waits until one of them can be pumped, `also` can be read, or the time has come.
  static void Await(std::span<RpcConnection* const> connections, Deadline until, int also = -1);

 private:
  struct Awaited {
    Deadline deadline;
    Callback done;
  };

  Status Flush();
  Status Receive();
  void Break(const Error& why);

  std::unique_ptr<ClientSocket> socket_;
  uint32_t next_id_ = 0;
  std::map<int32_t, Awaited> awaited_;

  std::deque<std::string> unsent_;
  size_t sent_ = 0;  // Of the first of those.
  std::optional<ReplyHeader> header_;
  std::string incoming_;  // A header, or the body that follows `header_`.
  size_t received_ = 0;
};

}  // namespace freshet
