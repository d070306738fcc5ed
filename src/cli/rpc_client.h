#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <vector>

#include "base/client_socket.h"
#include "base/mutex.h"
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

  // How long a call waits for each reply. It also gives up once `stop` is requested.
  struct Patience {
    // The start of a round may have to copy a whole bucket.
    std::chrono::seconds time = std::chrono::minutes(10);
    std::stop_token stop;
  };

  // The running nodes of a cluster, by their ids.
  struct Nodes {
    int32_t answering = 0;
    std::map<int32_t, Address> advertised;
  };

  explicit RpcClient(Options options);
  ~RpcClient();

  // These fail with kIo if the server did not answer.
  Result<TierMessage> Call(ApiKey key, const TierMessage& request, const Patience& patience);
  Result<Nodes> ListNodes(const Patience& patience);
  // The URL at which the same server takes HTTP, as seen from here.
  Result<std::string> FindHttpListener();

 private:
  class Connection;

  [[nodiscard]] Result<std::unique_ptr<Connection>> Connect(const Patience& patience) const;
  // Makes one call on an idle connection, or on a new one.
  Status Exchange(ApiKey key, const auto& request, auto& response, const Patience& patience);

  const Options options_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_ GUARDED_BY(mutex_);
};

}  // namespace freshet
