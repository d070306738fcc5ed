// How every route answers a failure.

#include <nlohmann/json.hpp>

#include "server/http_routes.h"

namespace freshet {
namespace {

std::pair<int, const char*> StatusOf(Errc code) {
  using enum Errc;
  switch (code) {
    case kUnauthenticated:
      return {401, "UNAUTHENTICATED"};
    case kUnauthorized:
      return {403, "FORBIDDEN"};
    case kDatabaseMissing:
    case kTableMissing:
    case kPartitionMissing:
    case kLakeSnapshotMissing:
    case kServerMissing:
    case kFileMissing:
      return {404, "NOT_FOUND"};
    case kDatabaseExists:
    case kTableExists:
    case kPartitionExists:
    case kLakeTableExists:
    case kInUse:
      return {409, "ALREADY_EXISTS"};
    case kConflict:
    case kRebalanceRefused:
      return {409, "CONFLICT"};
    case kTooLarge:
      return {413, "TOO_LARGE"};
    case kUnsupported:
      return {400, "UNSUPPORTED"};
    case kCancelled:
      return {400, "CANCELLED"};
    case kTimedOut:
      return {400, "TIMED_OUT"};
    case kBusy:
      return {503, "BUSY"};
    case kDiskFull:
      return {507, "DISK_FULL"};
    case kUnfinished:
      return {500, "COMMITTED_BUT_NOT_VISIBLE"};
    case kIo:
    case kDamaged:
    case kNewerFormat:
    case kChecksumMismatch:
      return {500, "STORAGE_FAULT"};
    default:
      return {400, "INVALID"};
  }
}

std::string ErrorJson(const Error& error) {
  const nlohmann::json json{
      {"error",
       {{"code", StatusOf(error.code).second}, {"message", error.message.substr(0, 4000)}}}};
  return json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void ReplyWithError(HttpExchange& exchange, const Error& error) {
  if (error.code == Errc::kUnauthenticated)
    exchange.reply_headers["WWW-Authenticate"] = R"(Basic realm="Freshet", charset="UTF-8")";
  exchange.Reply(StatusOf(error.code).first, "application/json", ErrorJson(error) + "\n");
}

Properties TrailersOf(const Status& outcome) {
  return outcome ? Properties() : Properties{{"Freshet-Error", ErrorJson(outcome.error())}};
}

}  // namespace freshet
