#pragma once

#include "load/loads.h"
#include "server/call.h"
#include "server/http_exchange.h"

namespace freshet {

class Activity;
namespace cdc {
class Pipelines;
}
namespace stream {
class Streams;
}

struct HttpServices {
  Service& service;
  Sql& sql;
  Loads& loads;
  stream::Streams& streams;
  cdc::Pipelines& pipelines;
};

void RouteHttp(const HttpServices& services, Activity& activity, HttpExchange& exchange);

// POST /v1/sql. `query` has the session's variables.
void ServeSql(const HttpServices& services, const Identity& who, const Properties& query,
              HttpExchange& exchange);
// DELETE /v1/sql/ID, for the user's request that has this Freshet-Request-Id.
Status CancelSql(const HttpServices& services, const Identity& who, const std::string& id,
                 HttpExchange& exchange);
// POST /v1/backup. The body is the manifest of the last one.
Status ServeBackup(Node& node, const Identity& who, HttpExchange& exchange);
// None if it is longer than that.
Result<std::optional<std::string>> ReadBody(HttpExchange& exchange, size_t max_bytes);
void ReplyWithError(HttpExchange& exchange, const Error& error);
// For a reply that has begun.
Properties TrailersOf(const Status& outcome);

}  // namespace freshet
