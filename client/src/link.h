#pragma once

#include "fluss/configuration.hpp"
#include "protocol.h"
#include "wire/rpc_connection.h"

namespace freshet::client {

// A connection that has logged in, and has agreed with its server on each call's version. Not
// thread-safe.
class Link : public RpcConnection {
 public:
  static Outcome<std::unique_ptr<Link>> Open(const Endpoint& server,
                                             const fluss::Configuration& config, Deadline deadline);

  // As those of an RpcConnection, with the protocol's errors.
  void Send(Request request, Deadline deadline,
            std::move_only_function<void(Outcome<std::string>)> done);
  Outcome<std::string> Call(Request request, Deadline deadline);

 private:
  Link(std::unique_ptr<ClientSocket> socket, Endpoint server)
      : RpcConnection(std::move(socket)), server_(std::move(server)) {}

  [[nodiscard]] Outcome<int16_t> VersionOf(ApiKey key) const;
  [[nodiscard]] Outcome<std::string> BodyOf(Result<Reply> reply) const;

  Endpoint server_;
  std::unordered_map<ApiKey, int16_t> versions_ = {{ApiKey::kApiVersions, 0}};
};

}  // namespace freshet::client
