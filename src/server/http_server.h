#pragma once

#include <memory>

#include "server/http_routes.h"

namespace freshet {

// Serves each HTTP connection on a thread of its own. It listens while the node is still opening.
class HttpServer {
 public:
  // The settings outlive it.
  static Result<std::unique_ptr<HttpServer>> Start(const Settings& settings);
  ~HttpServer();

  [[nodiscard]] const Address& address() const { return address_; }
  // Until then, it answers that the server is not ready.
  void Attach(const HttpServices& services);
  // Stops the requests that are being served, and returns once the services are no longer in use.
  void Detach();

 private:
  struct State;

  HttpServer();

  std::unique_ptr<State> state_;
  Address address_;
};

}  // namespace freshet
