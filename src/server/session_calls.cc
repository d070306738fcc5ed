#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "server/apis.h"
#include "server/calls.h"

namespace freshet::calls {
namespace {

std::unexpected<Error> RefuseLogin(std::string_view why) {
  return Fail(Errc::kUnauthenticated, "Authentication failed: {}", why);
}

// Call it on the connection's thread.
void AnswerLogin(const Call& call, const std::string& user, bool accepted) {
  call.session->authenticated = accepted;
  if (!accepted) {
    call.Answer(Reply(RefuseLogin("invalid username or password").error()));
    return;
  }
  call.session->identity.user = user;
  pb::AuthenticateResponse response;
  response.set_challenge("");
  call.Answer(Reply(response));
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

Status Authenticate(const Call& call, std::string_view body) {
  pb::AuthenticateRequest request;
  TRY(ParseBody(request, body));
  Session& session = *call.session;
  if (!session.sasl) return RefuseLogin("this listener is PLAINTEXT and takes no SASL");
  if (!boost::iequals(request.mechanism(), "PLAIN"))
    return RefuseLogin("the only mechanism is PLAIN");
  // Some clients answer the empty challenge.
  if (session.authenticated && request.token().empty()) {
    call.Answer(Reply(pb::AuthenticateResponse()));
    return {};
  }
  // The token is "authorisation id NUL user NUL password".
  const auto parts = std::string_view(request.token()) | std::views::split('\0') |
                     std::views::take(4) | std::ranges::to<std::vector<std::string>>();
  if (parts.size() != 3 || (!parts[0].empty() && parts[0] != parts[1])) {
    AnswerLogin(call, "", false);
  } else if (call.service->logins.IsRemembered(parts[1], parts[2])) {
    AnswerLogin(call, parts[1], true);
  } else {
    session.RunHashing([call, user = parts[1], password = parts[2]] {
      const bool accepted = call.service->logins.Check(user, password);
      call.session->Post([call, user, accepted] { AnswerLogin(call, user, accepted); });
    });
  }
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
