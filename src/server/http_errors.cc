// How every route answers a failure.

#include <nlohmann/json.hpp>
#include <utility>

#include "server/http_routes.h"
#include "sql/error_kind.h"

namespace freshet {
namespace {

int HttpStatusOf(ErrorKind kind) {
  using enum ErrorKind;
  switch (kind) {
    case kUnsupported:
    case kCancelled:
    case kTimedOut:
    case kInvalid:
      return 400;
    case kUnauthenticated:
      return 401;
    case kForbidden:
      return 403;
    case kNotFound:
      return 404;
    case kAlreadyExists:
    case kConflict:
      return 409;
    case kTooLarge:
      return 413;
    case kCommittedButNotVisible:
    case kStorageFault:
      return 500;
    case kBusy:
      return 503;
    case kDiskFull:
      return 507;
  }
  std::unreachable();
}

std::string ErrorJson(const Error& error) {
  const nlohmann::json json{
      {"error",
       {{"code", format_as(ErrorKindOf(error.code))}, {"message", error.message.substr(0, 4000)}}}};
  return json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void ReplyWithError(HttpExchange& exchange, const Error& error) {
  if (error.code == Errc::kUnauthenticated)
    exchange.reply_headers["WWW-Authenticate"] = R"(Basic realm="Freshet", charset="UTF-8")";
  exchange.Reply(HttpStatusOf(ErrorKindOf(error.code)), "application/json",
                 ErrorJson(error) + "\n");
}

Properties TrailersOf(const Status& outcome) {
  return outcome ? Properties() : Properties{{"Freshet-Error", ErrorJson(outcome.error())}};
}

}  // namespace freshet
