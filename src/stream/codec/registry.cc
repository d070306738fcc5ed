#include "stream/codec/registry.h"

#include <arrow/util/base64.h>

#include <boost/algorithm/string.hpp>
#include <ranges>

#include "base/background.h"
#include "base/units.h"
#include "http/http.h"
#include "lake/json.h"
#include "stream/options.h"
#include "stream/secrets.h"

namespace freshet::stream {
namespace {

constexpr size_t kMaxKnown = 4096;
constexpr size_t kMaxVersions = 100;
// A registry's replica may hear of a schema a moment after its first record is sent. The wait for
// that is seldom, as a topic of garbage has ever new ids.
constexpr Millis kSchemaWait{1000};
constexpr std::chrono::seconds kSchemaWaitInterval{10};

}  // namespace

Result<std::unique_ptr<Registry>> Registry::Open(const Context& context, const std::string& store) {
  const std::string name = TextOf(
      TRY(context.directory.FindPeer(Peer::Kind::kStore, store)).options, "schema_registry.name");
  if (name.empty())
    return Fail(Errc::kInvalidConfig,
                "Avro needs a schema registry, which store {0} lacks; CREATE SCHEMA_REGISTRY, and "
                "UPDATE STORE {0} WITH ('schema_registry.name' = ...)",
                store);
  return Open(context, TRY(context.directory.FindPeer(Peer::Kind::kRegistry, name)));
}

Result<std::unique_ptr<Registry>> Registry::Open(const Context& context, const Peer& registry) {
  TRY(CheckSecretsGiven(registry, context.patient));
  std::unique_ptr<Registry> client(new Registry(context, registry.name));
  const Properties& options = registry.options;
  boost::split(client->urls_, TextOf(options, "uris"), boost::is_any_of(","));
  for (std::string& url : client->urls_) {
    boost::trim_if(url, boost::is_any_of(" /"));
    if (!url.starts_with("http://") && !url.starts_with("https://"))
      return Fail(Errc::kInvalidConfig,
                  "'uris': a schema registry's start with http:// or https://");
  }
  client->headers_ = {"Content-Type: application/vnd.schemaregistry.v1+json"};
  const std::string user =
      TextOf(options, "confluent.username") + TextOf(options, "confluent_cloud.key");
  const std::string password =
      TextOf(options, "confluent.password") + TextOf(options, "confluent_cloud.secret");
  if (!user.empty())
    client->headers_.push_back("Authorization: Basic " +
                               arrow::util::base64_encode(user + ":" + password));
  return client;
}

Result<std::optional<std::string>> Registry::Call(const std::string& path,
                                                  const std::string& body) {
  Result<HttpReply> reply;
  std::optional<HttpReply> not_found;
  any_down_ = false;
  for (const std::string& url : urls_) {
    reply = SendHttp({body.empty() ? "GET" : "POST", url + path, headers_, {body}}, stop_);
    if (!reply || reply->status >= 500) {
      any_down_ = true;
      continue;
    }
    if (reply->status != 404) break;
    // Another replica may have it already.
    not_found = *reply;
  }
  if (not_found && (!reply || reply->status >= 500)) reply = *std::move(not_found);
  TRY(CheckNotStopped(stop_));
  if (!reply)
    return Fail(Errc::kBusy, "cannot reach the schema registry {}: {}", name_,
                reply.error().message);
  if (reply->ok()) return std::move(reply->body);
  // Any other server would say 404 as well.
  if (reply->status == 404 && TextAt(reply->body, "/error_code").size() == 5 && body.empty())
    return std::nullopt;
  const bool passing =
      reply->status >= 500 || reply->status == 429 || (patient_ && reply->status == 401);
  return Fail(passing ? Errc::kBusy : Errc::kInvalidConfig,
              "the schema registry {} answered {} to {}: {:.300?}", name_, reply->status, path,
              TextAt(reply->body, "/message"));
}

Result<AvroSchemaPtr> Registry::SchemaIn(const std::string& reply, const std::string& what) const {
  if (const std::string type = TextAt(reply, "/schemaType"); !type.empty() && type != "AVRO")
    return Fail(Errc::kMalformed, "{} of the registry {} is {:.20?}, not Avro", what, name_, type);
  if (!TextAt(reply, "/references/0").empty())
    return Fail(Errc::kMalformed,
                "{} of the registry {} refers to other schemas, which is not supported", what,
                name_);
  return AvroSchema::Parse(TextAt(reply, "/schema")).transform_error([&](const Error& error) {
    return Fail(Errc::kMalformed, "{} of the registry {}: {}", what, name_, error.message).error();
  });
}

Result<int32_t> Registry::IdIn(const std::string& reply) const {
  if (const auto id = ParseInteger(TextAt(reply, "/id"), 0, INT32_MAX))
    return static_cast<int32_t>(*id);
  return Fail(Errc::kInvalidConfig, "the schema registry {} gave a reply without an id", name_);
}

Status Registry::Probe() {
  return Call("/subjects").transform([](const auto&) {});
}

Result<AvroSchemaPtr> Registry::Find(int32_t id) {
  if (const auto found = known_.find(id); found != known_.end()) return found->second;
  const std::string path = fmt::format("/schemas/ids/{}", id);
  std::optional<std::string> reply = id < 0 ? std::nullopt : TRY(Call(path));
  if (const auto now = std::chrono::steady_clock::now();
      !reply && id >= 0 && patient_ && now >= next_wait_) {
    Sleep(kSchemaWait, stop_);
    reply = TRY(Call(path));
    if (!reply) next_wait_ = now + kSchemaWaitInterval;
  }
  if (!reply && id >= 0 && any_down_)
    return Fail(Errc::kBusy, "a server of the registry {} is down, and the others lack schema {}",
                name_, id);
  if (!reply) return Fail(Errc::kMalformed, "the registry {} has no schema {}", name_, id);
  if (known_.size() == kMaxKnown) known_.clear();
  return known_[id] = SchemaIn(*reply, fmt::format("schema {}", id));
}

Result<std::vector<AvroSchemaPtr>> Registry::Versions(const std::string& subject) {
  const std::string path = fmt::format("/subjects/{}/versions", PercentEncode(subject));
  const Json listed = Json::parse(TRY(Call(path)).value_or("[]"), nullptr, false);
  if (!listed.is_array() || !std::ranges::all_of(listed, &Json::is_number_integer))
    return Fail(Errc::kInvalidConfig, "the schema registry {} gave no list of versions for {}",
                name_, path);
  auto numbers = listed.get<std::vector<int64_t>>();
  std::ranges::sort(numbers, std::greater());
  std::vector<AvroSchemaPtr> versions;
  for (const int64_t number : numbers | std::views::take(kMaxVersions)) {
    const std::optional<std::string> reply = TRY(Call(fmt::format("{}/{}", path, number)));
    if (!reply) continue;
    if (const auto schema = SchemaIn(*reply, "subject " + subject)) versions.push_back(*schema);
  }
  return versions;
}

Result<std::optional<Registry::Version>> Registry::Latest(const std::string& subject) {
  const std::optional<std::string> reply =
      TRY(Call(fmt::format("/subjects/{}/versions/latest", PercentEncode(subject))));
  if (!reply) return std::nullopt;
  const int32_t id = TRY(IdIn(*reply));
  return Version{id, TRY(SchemaIn(*reply, "subject " + subject))};
}

Result<Registry::Version> Registry::Register(const std::string& subject,
                                             const std::string& schema) {
  const std::string reply = *TRY(Call(fmt::format("/subjects/{}/versions", PercentEncode(subject)),
                                      Json{{"schema", schema}}.dump()));
  const int32_t id = TRY(IdIn(reply));
  return Version{id, TRY(AvroSchema::Parse(schema))};
}

}  // namespace freshet::stream
