// Stores and schema registries.

#include <boost/algorithm/string/case_conv.hpp>
#include <ranges>

#include "catalog/validation.h"
#include "stream/codec/registry.h"
#include "stream/faults.h"
#include "stream/kafka/stores.h"
#include "stream/options.h"
#include "stream/select_syntax.h"
#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

using Kind = Peer::Kind;

constexpr auto kRegistryOption = "schema_registry.name";
constexpr auto kStoreOptions = std::to_array<std::string_view>(
    {"type", "uris", "kafka.sasl.hash_function", "kafka.sasl.username", "kafka.sasl.password",
     "tls.disabled", "tls.verify_server_hostname", "tls.ca_cert_file", "tls.client.cert_file",
     "tls.client.key_file", kRegistryOption, "access_region"});
constexpr auto kRegistryOptions = std::to_array<std::string_view>(
    {"type", "uris", "confluent.username", "confluent.password", "confluent_cloud.key",
     "confluent_cloud.secret", "access_region"});

std::string Shown(const std::string& name, const std::string& value) {
  if (name.ends_with("password") || name.ends_with("secret") || name.ends_with("key_file") ||
      value.contains("-----BEGIN"))
    return "******";
  return name == "type" ? boost::to_upper_copy(value) : value;
}

// It tries the peer, so that a wrong address or login is found now.
Status Check(const Context& context, Peer& peer) {
  const bool store = peer.kind == Kind::kStore;
  std::erase_if(peer.options, [](const auto& option) { return option.second.empty(); });
  TRY(CheckKnown(peer.options,
                 store ? std::span<const std::string_view>(kStoreOptions) : kRegistryOptions));
  peer.options.try_emplace("type", store ? "kafka" : "confluent");
  TRY(store ? ChoiceOf(peer.options, "type", {"kafka", "confluent_kafka"})
            : ChoiceOf(peer.options, "type", {"confluent", "confluent_cloud"}));
  if (const std::string uris = TextOf(peer.options, "uris"); uris.empty() || uris.contains('@'))
    return Fail(Errc::kInvalidConfig, "'uris' is needed, with addresses and no login");
  if (peer.options.contains(kRegistryOption))
    peer.options[kRegistryOption] =
        TRY(context.directory.FindPeer(Kind::kRegistry, peer.options[kRegistryOption])).name;
  Status reached = store ? ListTopics(*TRY(OpenClient(context, peer))).transform([](const auto&) {})
                         : TRY(Registry::Open(context, peer))->Probe();
  if (reached || reached.error().code == Errc::kCancelled) return reached;
  const bool tls = store && !TRY(FlagOf(peer.options, "tls.disabled", false));
  return Fail(Errc::kInvalidConfig, "{}{}", reached.error().message,
              tls ? " (TLS is on, since 'tls.disabled' is not TRUE)" : "");
}

Status CreatePeer(Streams& streams, Kind kind, Statement& statement) {
  Parser& parser = statement.parser;
  const bool optional = parser.Accept("IF NOT EXISTS");
  Peer peer{kind, TRY(ParseName(parser))};
  peer.options = TRY(ParseWith(parser));
  TRY(parser.End());
  TRY(statement.Check(Operation::kAlter, Resource::Cluster()));
  TRY(CheckName("name", peer.name, Errc::kMalformed));
  const MutexLock lock(streams.defining);
  if (streams.directory().FindPeer(kind, peer.name) ||
      (kind == Kind::kStore && FoldNames(peer.name) == kOwnStore))
    return optional ? Status()
                    : Fail(Errc::kTableExists, "the {} {} exists already", kind, peer.name);
  TRY(Check(streams.ContextOf(statement), peer));
  const Status added = streams.directory().Add(peer);
  return optional && !added && added.error().code == Errc::kTableExists ? Status() : added;
}

Status Update(Streams& streams, Kind kind, Statement& statement) {
  const std::string name = TRY(ParseName(statement.parser));
  Properties changes = TRY(ParseWith(statement.parser));
  TRY(statement.parser.End());
  TRY(statement.Check(Operation::kAlter, Resource::Cluster()));
  const MutexLock lock(streams.defining);
  const Peer read = TRY(streams.directory().FindPeer(kind, name));
  Peer peer = read;
  // Or else a stored password could be sent to any address.
  for (const char* secret :
       {"kafka.sasl.password", "confluent.password", "confluent_cloud.secret"}) {
    if (changes.contains("uris") && peer.options.contains(secret) && !changes.contains(secret))
      return Fail(Errc::kInvalidConfig, "with new 'uris', give '{}' again", secret);
  }
  changes.merge(peer.options);
  peer.options = std::move(changes);
  TRY(Check(streams.ContextOf(statement), peer));
  return streams.directory().Replace(read, peer);
}

Status CheckUnused(Streams& streams, const Peer& peer) {
  const auto used = [&](const std::string& user) {
    return Fail(Errc::kConflict, "the {} {} is used by {}", peer.kind, peer.name, user);
  };
  if (peer.kind == Kind::kRegistry) {
    for (const Peer& store : streams.directory().Peers(Kind::kStore)) {
      if (TextOf(store.options, kRegistryOption) == peer.name) return used("store " + store.name);
    }
    return {};
  }
  for (const Relation& relation : streams.directory().Relations()) {
    if (relation.store == peer.name)
      return used(fmt::format("{} {}", relation.kind(), relation.path));
  }
  for (const QueryDefinition& query : streams.ActiveQueries()) {
    if (std::ranges::contains(std::array{query.source.store, query.sink.store,
                                         TextOf(query.options, kErrorStoreOption)},
                              peer.name))
      return used("query " + query.id);
  }
  return {};
}

Status DropPeer(Streams& streams, Kind kind, Statement& statement) {
  const bool optional = statement.parser.Accept("IF EXISTS");
  const std::string name = TRY(ParseName(statement.parser));
  TRY(statement.parser.End());
  TRY(statement.Check(Operation::kAlter, Resource::Cluster()));
  const MutexLock lock(streams.defining);
  const Result<Peer> peer = streams.directory().FindPeer(kind, name);
  if (!peer) return optional ? Status() : std::unexpected(peer.error());
  TRY(CheckUnused(streams, *peer));
  return streams.directory().Remove(*peer);
}

Status ListPeers(Streams& streams, Kind kind, Statement& statement) {
  TRY(statement.parser.End());
  TRY(statement.Check(Operation::kDescribe, Resource::Cluster()));
  Listing listing{{"name", "type", "uris"}};
  for (const Peer& peer : streams.directory().Peers(kind))
    listing.rows.push_back(
        {peer.name, Shown("type", peer.options.at("type")), peer.options.at("uris")});
  return statement.Reply(listing);
}

Status DescribePeer(Streams& streams, Kind kind, Statement& statement) {
  const std::string name = TRY(ParseName(statement.parser));
  TRY(statement.parser.End());
  TRY(statement.Check(Operation::kDescribe, Resource::Cluster()));
  const Peer peer = TRY(streams.directory().FindPeer(kind, name));
  Listing listing{{"parameter", "value"}, {{"name", peer.name}}};
  for (const auto& [option, value] : peer.options)
    listing.rows.push_back({option, Shown(option, value)});
  return statement.Reply(listing);
}

Status Use(Streams& streams, Statement& statement) {
  const std::string name = TRY(ParseName(statement.parser));
  TRY(statement.parser.End());
  statement.session.store = TRY(SpellStore(streams, name));
  return {};
}

}  // namespace

Result<std::string> SpellStore(Streams& streams, const std::string& name) {
  if (name.empty() || FoldNames(name) == kOwnStore) return "";
  return TRY(streams.directory().FindPeer(Kind::kStore, name)).name;
}

void RegisterPeerStatements(Sql& sql, Streams& streams) {
  const auto with_follows = [](const SqlSession&, Parser parser) {
    return parser.Name() && parser.Sees("WITH");
  };
  const auto add = [&](Kind kind, std::array<std::string_view, 6> words) {
    const auto bound = [&](auto handler) {
      return std::bind_front(handler, std::ref(streams), kind);
    };
    sql.Register({words[0], bound(CreatePeer)});
    sql.Register({.words = words[1], .run = bound(Update), .takes = with_follows});
    sql.Register({words[2], bound(DropPeer)});
    sql.Register({words[3], bound(ListPeers)});
    sql.Register({words[4], bound(ListPeers)});
    sql.Register({.words = words[5], .run = bound(DescribePeer), .takes = NameFollows});
  };
  add(Kind::kStore, {"CREATE STORE", "UPDATE STORE", "DROP STORE", "LIST STORES", "SHOW STORES",
                     "DESCRIBE STORE"});
  add(Kind::kRegistry,
      {"CREATE SCHEMA_REGISTRY", "UPDATE SCHEMA_REGISTRY", "DROP SCHEMA_REGISTRY",
       "LIST SCHEMA_REGISTRIES", "SHOW SCHEMA_REGISTRIES", "DESCRIBE SCHEMA_REGISTRY"});
  sql.Register(
      {.words = "USE STORE", .run = std::bind_front(Use, std::ref(streams)), .takes = NameFollows});
  sql.Register(
      {"LIST", [](Statement& statement) -> Status {
         return statement.parser.Expected(
             "STORES, SCHEMA_REGISTRIES, ENTITIES, RELATIONS, STREAMS, CHANGELOGS or QUERIES");
       }});
}

}  // namespace freshet::stream
