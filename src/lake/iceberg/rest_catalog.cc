#include "http/http.h"
#include "lake/iceberg/catalogs.h"
#include "lake/iceberg/metadata.h"

namespace freshet::iceberg {
namespace {

constexpr int kUnauthorized = 401;
constexpr int kForbidden = 403;
constexpr int kNotFound = 404;
constexpr int kConflict = 409;
constexpr int kTokenExpired = 419;

bool NeedsLogin(const HttpReply& reply) {
  return reply.status == kUnauthorized || reply.status == kTokenExpired;
}

class RestCatalog final : public TableCatalog {
 public:
  explicit RestCatalog(const LakeTable::Context& context)
      : context_(context), token_(Setting("token")) {}

  [[nodiscard]] std::string DefaultLocation() const override { return ""; }

  Status Load() override {
    metadata_ = nullptr;
    const HttpReply reply = TRY(Call("GET", TablePath()));
    if (reply.status == kNotFound) return {};
    TRY(Check(reply));
    metadata_ = Json::parse(reply.body).at("metadata");
    return {};
  }

  Result<bool> Create(const Json& metadata) override {
    const auto& [database, table] = context_.table->path;
    const Json space{{"namespace", Json::array({database})}, {"properties", Json::object()}};
    // One who may not create namespaces is refused whether it exists or not. If it does not, the
    // catalog says so for the table.
    if (const HttpReply reply = TRY(Call("POST", "namespaces", space.dump()));
        reply.status != kConflict && reply.status != kForbidden)
      TRY(Check(reply));
    Json properties = metadata.at("properties");
    properties["format-version"] = "2";
    return Post(fmt::format("namespaces/{}/tables", database),
                {{"name", table},
                 {"schema", CurrentSchema(metadata)},
                 {"partition-spec", DefaultSpec(metadata)},
                 {"properties", properties},
                 {"stage-create", false}});
  }

  Result<bool> Update(const Json& updates) override {
    const Json requirements =
        Json::array({{{"type", "assert-table-uuid"}, {"uuid", metadata_.at("table-uuid")}},
                     {{"type", "assert-current-schema-id"},
                      {"current-schema-id", metadata_.at("current-schema-id")}},
                     {{"type", "assert-ref-snapshot-id"},
                      {"ref", "main"},
                      {"snapshot-id", Member(CurrentSnapshot(metadata_), "snapshot-id")}}});
    return Post(TablePath(), {{"requirements", requirements}, {"updates", updates}});
  }

 private:
  [[nodiscard]] std::string Setting(const std::string& name,
                                    const std::string& otherwise = "") const {
    const Properties& settings = context_.config.settings;
    return settings.contains(name) ? settings.at(name) : otherwise;
  }
  [[nodiscard]] std::string TablePath() const {
    return fmt::format("namespaces/{}/tables/{}", context_.table->path.database,
                       context_.table->path.table);
  }
  [[nodiscard]] std::string Root() const {
    const std::string& uri = context_.config.uri;
    return uri.substr(0, uri.find_last_not_of('/') + 1) + "/v1/";
  }

  [[nodiscard]] Status Check(const HttpReply& reply) const {
    if (reply.ok()) return {};
    if (NeedsLogin(reply) || reply.status == kForbidden)
      return Fail(Errc::kInvalidConfig,
                  "the REST catalog at {} answered {}; check its token or credential",
                  context_.config.uri, reply.status);
    return Fail(Errc::kIo, "the REST catalog at {} answered {}: {:.300}", context_.config.uri,
                reply.status, TextAt(reply.body, "/error/message"));
  }

  // OAuth's flow for a client's own credential, which is "id:secret".
  Status LogIn() {
    const std::string credential = Setting("credential");
    const size_t colon = credential.find(':');
    const std::string form =
        fmt::format("grant_type=client_credentials&scope={}&client_id={}&client_secret={}",
                    PercentEncode(Setting("scope", "catalog")),
                    PercentEncode(colon == std::string::npos ? "" : credential.substr(0, colon)),
                    PercentEncode(credential.substr(colon + 1)));
    const HttpReply reply = TRY(SendHttp({"POST",
                                          Setting("oauth2-server-uri", Root() + "oauth/tokens"),
                                          {"Content-Type: application/x-www-form-urlencoded"},
                                          {form}},
                                         context_.stop));
    token_ = TextAt(reply.body, "/access_token");
    if (!token_.empty()) return {};
    return Fail(Errc::kInvalidConfig,
                "the REST catalog gave no token for the credential, but answered {}", reply.status);
  }

  Result<HttpReply> Send(const std::string& method, const std::string& url,
                         const std::string& body) {
    const auto send = [&] {
      HttpRequest request{.method = method,
                          .url = url,
                          .headers = {"Content-Type: application/json"},
                          .body = {body},
                          .repeatable = method == "GET",
                          .max_reply_bytes = kMaxMetadataBytes};
      if (!token_.empty()) request.headers.push_back("Authorization: Bearer " + token_);
      return SendHttp(request, context_.stop);
    };
    HttpReply reply = TRY(send());
    if (!NeedsLogin(reply) || Setting("credential").empty()) return reply;
    TRY(LogIn());
    return send();
  }

  Result<HttpReply> Call(const std::string& method, const std::string& path,
                         const std::string& body = "") {
    if (!prefix_) {
      const std::string& warehouse = context_.config.warehouse;
      const HttpReply reply = TRY(Send(
          "GET",
          Root() + "config" + (warehouse.empty() ? "" : "?warehouse=" + PercentEncode(warehouse)),
          ""));
      TRY(Check(reply));
      prefix_ = TextAt(reply.body, "/overrides/prefix");
      if (prefix_->empty()) prefix_ = Setting("prefix", TextAt(reply.body, "/defaults/prefix"));
      if (!prefix_->empty()) *prefix_ += '/';
    }
    return Send(method, Root() + *prefix_ + path, body);
  }

  Result<bool> Post(const std::string& path, const Json& body) {
    const HttpReply reply = TRY(Call("POST", path, body.dump()));
    if (reply.status == kConflict) return false;
    TRY(Check(reply));
    return true;
  }

  const LakeTable::Context& context_;
  std::string token_;
  std::optional<std::string> prefix_;
};

}  // namespace

Result<std::unique_ptr<TableCatalog>> OpenRestCatalog(const LakeTable::Context& context) {
  return std::make_unique<RestCatalog>(context);
}

}  // namespace freshet::iceberg
