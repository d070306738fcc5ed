#pragma once

#include <memory>
#include <vector>

#include "server/call.h"

namespace freshet {

// Serves Fluss's protocol on every listener. Each connection stays on one of a few threads, which
// does its requests' work itself.
class RpcServer {
 public:
  // Binds the listeners. Connections wait until Start(). `service` outlives the server.
  static Result<std::unique_ptr<RpcServer>> Bind(Service& service);
  // Sends the replies that are ready, and closes every connection.
  ~RpcServer();

  // Where each listener of the settings is bound.
  [[nodiscard]] const std::vector<Address>& addresses() const { return addresses_; }
  void Start();
  // Returns once no request is being started, and none will be.
  void StopTakingRequests();

 private:
  struct Threads;

  explicit RpcServer(Service& service);

  Service& service_;
  std::unique_ptr<Threads> threads_;
  std::vector<Address> addresses_;
};

}  // namespace freshet
