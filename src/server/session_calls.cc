#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "server/apis.h"
#include "server/calls.h"

namespace freshet::calls {
namespace {

// The token is "authorisation id NUL user NUL password". Returns the user if it is right.
std::optional<std::string> Verify(std::string_view token, const Settings& settings) {
  const auto parts = token | std::views::split('\0') | std::views::take(4) |
                     std::ranges::to<std::vector<std::string>>();
  if (parts.size() != 3 || (!parts[0].empty() && parts[0] != parts[1])) return std::nullopt;
  return IsPassword(settings, parts[1], parts[2]) ? std::optional(parts[1]) : std::nullopt;
}

}  // namespace

// With no server type in the reply, clients take this one port for coordinator and tablet server.
Status ApiVersions(const Call& /*call*/, const pb::ApiVersionsRequest& /*request*/,
                   pb::ApiVersionsResponse& response) {
  for (const Api& api : Apis()) {
    if (api.key >= ApiKey::kTierCall) continue;
    auto& entry = *response.add_apis();
    entry.set_key(std::to_underlying(api.key));
    entry.set_min_version(0);
    entry.set_max_version(api.max_version);
  }
  return {};
}

Status Authenticate(const Call& call, const pb::AuthenticateRequest& request,
                    pb::AuthenticateResponse& response) {
  Session& session = *call.session;
  const auto refuse = [](std::string_view why) {
    return Fail(Errc::kUnauthenticated, "Authentication failed: {}", why);
  };
  if (!session.sasl) return refuse("this listener is PLAINTEXT and takes no SASL");
  if (!boost::iequals(request.mechanism(), "PLAIN")) return refuse("the only mechanism is PLAIN");
  // Some clients answer the empty challenge.
  if (session.authenticated && request.token().empty()) return {};
  const auto user = Verify(request.token(), *call.node().storage().live.Get());
  session.authenticated = user.has_value();
  if (!user) return refuse("invalid username or password");
  session.identity.user = *user;
  response.set_challenge("");
  return {};
}

// Logs are served inline and snapshots are in a mounted folder, so clients need no credentials.
Status GetSecurityToken(const Call& /*call*/, const pb::Empty& /*request*/,
                        pb::SecurityTokenResponse& response) {
  response.set_scheme("file");
  response.set_token("");
  return {};
}

}  // namespace freshet::calls
