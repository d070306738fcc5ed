#include "link.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

namespace freshet::client {
namespace {

int32_t CodeOfFailure(Errc code) {
  if (code == Errc::kUnauthenticated) return ErrorCode::AUTHENTICATE_EXCEPTION;
  if (code == Errc::kInvalidConfig) return ErrorCode::CLIENT_ERROR;
  return code == Errc::kTimedOut ? ErrorCode::REQUEST_TIME_OUT : ErrorCode::NETWORK_EXCEPTION;
}

int16_t NewestVersion(ApiKey key) {
  if (key == ApiKey::kPutKv) return 2;
  return key == ApiKey::kLookup || key == ApiKey::kPrefixLookup ? 1 : 0;
}

}  // namespace

Outcome<std::unique_ptr<Link>> Link::Open(const Endpoint& server,
                                          const fluss::Configuration& config, Deadline deadline) {
  deadline = std::min(deadline, After(config.connect_timeout_ms));
  std::optional<ClientSocket::Tls> tls;
  if (config.security_ssl_enabled) tls = {config.security_ssl_ca_file};
  auto socket = ClientSocket::Connect(server.host, server.port, tls, deadline);
  if (!socket)
    return Failed(CodeOfFailure(socket.error().code), "cannot connect to {}: {}", server,
                  socket.error().message);
  std::unique_ptr<Link> link(new Link(*std::move(socket), server));
  link->versions_ = TRY(ReadApiVersions(TRY(link->Call(ApiVersions(), deadline))));
  if (boost::iequals(config.security_protocol, "sasl")) {
    const std::string token =
        '\0' + config.security_sasl_username + '\0' + config.security_sasl_password;
    TRY(link->Call(Authenticate("PLAIN", token), deadline));
  }
  return link;
}

Outcome<int16_t> Link::VersionOf(ApiKey key) const {
  if (const auto version = versions_.find(key); version != versions_.end())
    return std::min(version->second, NewestVersion(key));
  return Failed(ErrorCode::UNSUPPORTED_VERSION, "the server at {} lacks the call with API key {}",
                server_, std::to_underlying(key));
}

Outcome<std::string> Link::BodyOf(Result<Reply> reply) const {
  if (reply && reply->refused) return std::unexpected(ReadError(reply->body));
  if (reply) return std::move(reply->body);
  if (reply.error().code == Errc::kTimedOut)
    return Failed(ErrorCode::REQUEST_TIME_OUT, "the server at {} did not answer in time", server_);
  return Failed(ErrorCode::NETWORK_EXCEPTION, "the connection to {} is lost: {}", server_,
                reply.error().message);
}

void Link::Send(Request request, Deadline deadline,
                std::move_only_function<void(Outcome<std::string>)> done) {
  const Outcome<int16_t> version = VersionOf(request.key);
  if (!version) {
    done(std::unexpected(version.error()));
    return;
  }
  RpcConnection::Send(request.key, *version, std::move(request.body), deadline,
                      [this, done = std::move(done)](Result<Reply> reply) mutable {
                        done(BodyOf(std::move(reply)));
                      });
}

Outcome<std::string> Link::Call(Request request, Deadline deadline) {
  const int16_t version = TRY(VersionOf(request.key));
  return BodyOf(RpcConnection::Call(request.key, version, std::move(request.body), deadline));
}

}  // namespace freshet::client
