#pragma once

#include <memory>

#include "server/call.h"

namespace freshet {

// Serves /healthz and /metrics on a thread of its own. It listens while the node is still opening.
class HttpServer {
 public:
  static Result<std::unique_ptr<HttpServer>> Start(const Address& address);
  ~HttpServer();

  [[nodiscard]] const Address& address() const { return address_; }
  // Reports on `service` from now on, or that the server is not ready if it is null. Returns once
  // the one before is no longer in use.
  void Attach(Service* service);

 private:
  struct State;

  HttpServer();

  std::unique_ptr<State> state_;
  Address address_;
};

}  // namespace freshet
