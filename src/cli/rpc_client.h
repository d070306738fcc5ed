#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/client_socket.h"
#include "base/settings.h"
#include "lake/tiering/messages.h"
#include "wire/frame.h"

namespace freshet {

// A command's connections to a server's RPC port. Each call has one to itself. Thread-safe.
class RpcClient {
 public:
  struct Options {
    std::vector<Address> addresses;
    std::string name;
    std::string user;  // Empty if there is no login.
    std::string password;
    std::optional<ClientSocket::Tls> tls;
  };

  explicit RpcClient(Options options);
  ~RpcClient();

  // It fails with kIo if the server did not answer.
  Result<TierMessage> Call(ApiKey key, const TierMessage& request);
  // The URL at which the same server takes HTTP, as seen from here.
  Result<std::string> FindHttpListener();
  [[nodiscard]] const std::string& name() const { return options_.name; }

 private:
  class Connection;

  [[nodiscard]] Result<std::unique_ptr<Connection>> Connect() const;

  const Options options_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace freshet
