#include "server/http_routes.h"

#include <arrow/util/base64.h>

#include <boost/algorithm/string.hpp>
#include <boost/asio/ip/address.hpp>
#include <ranges>

#include "cluster/cluster.h"
#include "load/byte_source.h"
#include "load/stream_load.h"
#include "server/activity.h"
#include "server/console.h"
#include "server/http_cluster.h"
#include "server/http_pipelines.h"
#include "server/metrics.h"
#include "server/status.h"
#include "server/url_text.h"

namespace freshet {
namespace {

constexpr auto kText = "text/plain; charset=utf-8";

// A browser names the page that a request comes from. A page's own name can be made to resolve to
// this server, so without logins only the server's own names count.
Status CheckOrigin(const Settings& settings, const HttpExchange& exchange) {
  const std::string origin = exchange.Header("origin");
  const std::string site = exchange.Header("sec-fetch-site");
  if (origin.empty() && site.empty()) return {};
  const std::string host = exchange.Header("host");
  const std::string name =
      host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
  boost::system::error_code no_address;
  boost::asio::ip::make_address(name, no_address);
  const bool own_name =
      !no_address || name == "localhost" || name == settings.http.host || settings.needs_login();
  const bool own_page = origin.empty() ? site == "none" || site == "same-origin"
                                       : origin == "http://" + host || origin == "https://" + host;
  if (own_name && own_page) return {};
  return Fail(Errc::kUnauthorized, "a web page from another origin cannot use this server");
}

Result<Identity> Authenticate(Service& service, const HttpExchange& exchange) {
  const std::shared_ptr<const Settings> live = service.node.storage().live.Get();
  const Settings& settings = *live;
  TRY(CheckOrigin(settings, exchange));
  Identity who{.host = exchange.peer};
  if (!settings.needs_login()) return who;
  const std::string header = exchange.Header("authorization");
  const std::string login =
      boost::istarts_with(header, "Basic ") ? arrow::util::base64_decode(header.substr(6)) : "";
  const size_t colon = login.find(':');
  if (colon == std::string::npos)
    return Fail(Errc::kUnauthenticated,
                "this server needs a user name and password, by Basic authentication");
  who.user = login.substr(0, colon);
  if (!service.logins.Check(who.user, login.substr(colon + 1)))
    return Fail(Errc::kUnauthenticated, "invalid username or password");
  return who;
}

class Router {
 public:
  Router(const HttpServices& services, Activity& activity, HttpExchange& exchange)
      : services_(services), activity_(activity), exchange_(exchange) {
    const std::string_view target = exchange.target;
    path_ = target.substr(0, target.find('?'));
    query_ = ParseQueryText(target.substr(std::min(path_.size() + 1, target.size())));
  }

  void Route() {
    Loads& loads = services_.loads;
    if (Is("GET", "/healthz")) {
      ServeHealth();
    } else if (Is("GET", "/metrics")) {
      Finish(ServeMetrics());
    } else if (Is("GET", "/")) {
      Finish(ServeConsoleFile("index.html", exchange_));
    } else if (Is("GET", "/console/*")) {
      Finish(ServeConsoleFile(names_[0], exchange_));
    } else if (Is("GET", "/v1")) {
      exchange_.Reply(200, kText, kGuide);
    } else if (Is("GET", "/v1/status")) {
      if (LogIn()) ReplyWithJson(RenderStatus(services_, who_));
    } else if (Is("GET", "/v1/activity")) {
      if (LogIn()) ReplyWithJson(activity_.Render(who_));
    } else if (Is("POST", "/v1/backup")) {
      if (LogIn()) Finish(ServeBackup(services_.service.node, who_, exchange_));
    } else if (Is("GET", "/v1/cluster")) {
      Administer(&ClusterRoutes::Show);
    } else if (Is("POST", "/v1/cluster/rebalance")) {
      Administer(&ClusterRoutes::Rebalance);
    } else if (Is("POST", "/v1/cluster/accept-loss")) {
      Administer(&ClusterRoutes::AcceptLoss);
    } else if (Is("POST", "/v1/cluster/servers/*/drain")) {
      Administer(&ClusterRoutes::Drain, names_[0]);
    } else if (Is("POST", "/v1/cluster/servers/*/restore")) {
      Administer(&ClusterRoutes::Restore, names_[0]);
    } else if (Is("DELETE", "/v1/cluster/servers/*")) {
      Administer(&ClusterRoutes::Forget, names_[0]);
    } else if (Is("GET", "/api/bootstrap")) {
      exchange_.Reply(200, kJsonType, R"({"msg":"success","code":0,"data":{},"count":0})");
    } else if (Is("GET", "/api/_load_error_log")) {
      const Result<std::string> log = loads.error_logs().Read(query_["file"]);
      log ? exchange_.Reply(200, kText, *log) : ReplyWithError(exchange_, log.error());
    } else if (Is("POST", "/v1/sql")) {
      if (LogIn()) ServeSql(services_, who_, query_, exchange_);
    } else if (Is("DELETE", "/v1/sql/*")) {
      if (LogIn()) Finish(CancelSql(services_, who_, names_[0], exchange_));
    } else if (Is("GET", "/v1/pipelines")) {
      Pipeline(&PipelineRoutes::List);
    } else if (Is("POST", "/v1/pipelines")) {
      Pipeline(&PipelineRoutes::Submit);
    } else if (Is("POST", "/v1/pipelines/run")) {
      Pipeline(&PipelineRoutes::Run);
    } else if (Is("POST", "/v1/pipelines/*/stop")) {
      Pipeline(&PipelineRoutes::Stop, names_[0]);
    } else if (Is("POST", "/v1/pipelines/*/resume")) {
      Pipeline(&PipelineRoutes::Resume, names_[0]);
    } else if (Is("DELETE", "/v1/pipelines/*")) {
      Pipeline(&PipelineRoutes::Drop, names_[0], query_["force"] == "true");
    } else if (Is("PUT", "/api/*/*/_stream_load")) {
      Doris([&](const LoadRequest& request) {
        return StreamLoad(loads, request,
                          [&](std::span<char> into) { return exchange_.Read(into); });
      });
    } else if (Is("PUT", "/api/*/_stream_load_2pc") || Is("PUT", "/api/*/*/_stream_load_2pc")) {
      Doris([&](const LoadRequest& request) { return DecideLoad(loads, request); });
    } else if (Is("GET", "/api/*/*/_schema")) {
      Doris([&](const LoadRequest& request) { return GetTableSchema(loads, request); });
    } else if (Is("GET", "/api/*/get_load_state")) {
      Doris([&](const LoadRequest& request) {
        return GetLoadState(loads, request, query_["label"]);
      });
    } else if (Is("GET", "/api/backends")) {
      Doris([&](const LoadRequest& request) { return GetBackends(request); });
    } else if (exchange_.reply_headers.contains("Allow")) {
      exchange_.Reply(
          405, kJsonType,
          fmt::format(R"({{"error":{{"code":"METHOD_NOT_ALLOWED","message":"use {}"}}}})",
                      exchange_.reply_headers["Allow"]));
    } else {
      ReplyWithError(exchange_, {Errc::kFileMissing, "there is no such path; GET /v1 lists them"});
    }
  }

 private:
  static constexpr auto kGuide =
      "Freshet\n\n"
      "POST /v1/sql\n"
      "DELETE /v1/sql/{request id}\n"
      "GET  /v1/pipelines\n"
      "POST /v1/pipelines\n"
      "POST /v1/pipelines/run\n"
      "POST /v1/pipelines/{name}/stop\n"
      "POST /v1/pipelines/{name}/resume\n"
      "DELETE /v1/pipelines/{name}\n"
      "PUT  /api/{database}/{table}/_stream_load\n"
      "PUT  /api/{database}/_stream_load_2pc\n"
      "GET  /api/{database}/{table}/_schema\n"
      "GET  /api/{database}/get_load_state?label=\n"
      "GET  /v1/cluster\n"
      "POST /v1/cluster/rebalance\n"
      "POST /v1/cluster/accept-loss\n"
      "POST /v1/cluster/servers/{id}/drain\n"
      "POST /v1/cluster/servers/{id}/restore\n"
      "DELETE /v1/cluster/servers/{id}\n"
      "GET  /v1/status\n"
      "GET  /v1/activity\n"
      "POST /v1/backup\n"
      "GET  /healthz\n"
      "GET  /metrics\n";

  // If it is, `names_` has what stands for the stars.
  bool Is(const std::string& method, std::string_view pattern) {
    std::vector<std::string> names;
    const auto matches = [&](auto wanted, auto part) {
      if (std::string_view(wanted) == "*") names.push_back(DecodeUrlText(std::string_view(part)));
      return std::string_view(wanted) == "*" || std::ranges::equal(wanted, part);
    };
    if (!std::ranges::equal(std::views::split(pattern, '/'), std::views::split(path_, '/'),
                            matches))
      return false;
    if (exchange_.method != method && (method != "GET" || exchange_.method != "HEAD")) {
      std::string& allowed = exchange_.reply_headers["Allow"];
      allowed += (allowed.empty() ? "" : ", ") + method;
      return false;
    }
    exchange_.reply_headers.erase("Allow");
    names_ = std::move(names);
    return true;
  }

  bool LogIn() {
    const Status admitted = Authenticate(services_.service, exchange_).and_then([&](Identity who) {
      who_ = std::move(who);
      return exchange_.admit();
    });
    Finish(admitted);
    return admitted.has_value();
  }

  // Metrics and the reasons for ill health name tables and jobs. Like /healthz, they are served
  // even while the port is full, which is when an operator needs them.
  [[nodiscard]] Status CheckMayMonitor() const {
    return services_.service.node.access().Check(TRY(Authenticate(services_.service, exchange_)),
                                                 Operation::kDescribe, Resource::Cluster());
  }

  void ServeHealth() {
    Status health = services_.service.node.CheckHealth();
    if (health && services_.service.cluster) health = services_.service.cluster->CheckMember();
    if (health) {
      exchange_.Reply(200, kText, "ok\n");
    } else if (CheckMayMonitor()) {
      exchange_.Reply(503, kText, health.error().message + "\n");
    } else {
      exchange_.Reply(503, kText, "not healthy; `freshet status` says why\n");
    }
  }

  Status ServeMetrics() {
    TRY(CheckMayMonitor());
    exchange_.Reply(200, "text/plain; version=0.0.4; charset=utf-8", RenderMetrics(services_));
    return {};
  }

  void Pipeline(auto route, const auto&... arguments) {
    Serve(PipelineRoutes(services_.pipelines, who_, exchange_), route, arguments...);
  }

  void Administer(auto route, const auto&... arguments) {
    Serve(ClusterRoutes(services_.service, who_, exchange_), route, arguments...);
  }

  void Serve(auto routes, auto route, const auto&... arguments) {
    if (LogIn()) Finish((routes.*route)(arguments...));
  }

  // For a route that has replied unless it has failed.
  void Finish(const Status& status) {
    if (!status) ReplyWithError(exchange_, status.error());
  }

  void ReplyWithJson(const Result<std::string>& json) {
    json ? exchange_.Reply(200, kJsonType, *json) : ReplyWithError(exchange_, json.error());
  }

  void Doris(const std::function<std::string(const LoadRequest&)>& call) {
    if (!LogIn()) return;
    // Doris's clients do not expect a reply before they have been asked for the body.
    exchange_.Continue();
    names_.resize(2);
    const LoadRequest request{.who = who_,
                              .path = {names_[0], names_[1]},
                              .headers = exchange_.headers,
                              .host = exchange_.headers.contains("host") ? exchange_.Header("host")
                                                                         : services_.loads.host()};
    exchange_.Reply(200, kJsonType, call(request));
  }

  const HttpServices& services_;
  Activity& activity_;
  HttpExchange& exchange_;
  std::string_view path_;
  Properties query_;
  std::vector<std::string> names_;
  Identity who_;
};

}  // namespace

Result<std::optional<std::string>> ReadBody(HttpExchange& exchange, size_t max_bytes) {
  std::string body;
  TRY(ReadMore([&](std::span<char> into) { return exchange.Read(into); }, max_bytes + 1, body));
  if (body.size() > max_bytes) return std::nullopt;
  return body;
}

void RouteHttp(const HttpServices& services, Activity& activity, HttpExchange& exchange) {
  Router(services, activity, exchange).Route();
}

}  // namespace freshet
