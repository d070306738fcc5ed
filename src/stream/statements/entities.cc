// Entities: a store's topics, and the server's own tables.

#include <fmt/ranges.h>

#include <ranges>

#include "catalog/lake_choice.h"
#include "sql/statements.h"
#include "stream/kafka/stores.h"
#include "stream/options.h"
#include "stream/rights.h"
#include "stream/select_syntax.h"
#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

Result<std::optional<std::string>> ParseInStore(Streams& streams, Statement& statement) {
  if (statement.parser.Accept("IN STORE"))
    return SpellStore(streams, TRY(ParseName(statement.parser)));
  if (!statement.session.store.empty()) return SpellStore(streams, statement.session.store);
  return std::nullopt;
}

// Where none is named: the only one, or the server's own if there is no other.
Result<std::string> OnlyStore(Streams& streams) {
  const std::vector<Peer> stores = streams.directory().Peers(Peer::Kind::kStore);
  if (stores.size() > 1)
    return Fail(Errc::kMalformed,
                "there are several stores, so IN STORE or USE STORE must name one");
  return stores.empty() ? "" : stores[0].name;
}

Result<std::string> ParseStore(Streams& streams, Statement& statement) {
  const std::optional<std::string> named = TRY(ParseInStore(streams, statement));
  return named ? *named : OnlyStore(streams);
}

Status CreateEntity(Streams& streams, Statement& statement) {
  Parser& parser = statement.parser;
  const bool optional = parser.Accept("IF NOT EXISTS");
  const bool quoted =
      parser.next().kind != Token::Kind::kWord && parser.next().kind != Token::Kind::kNumber;
  const std::string name = TRY(ParseLooseName(parser));
  const std::string store = TRY(ParseStore(streams, statement));
  Properties options = TRY(ParseWith(parser));
  TRY(parser.End());
  TRY(statement.Check(Operation::kCreate, Resource::Cluster()));
  if (store.empty())
    return Fail(Errc::kUnsupported,
                "without a store, an entity is a table, which CREATE STREAM or CREATE TABLE makes");
  for (const char* count : {"partitions", "replicas"}) {
    if (auto other = options.extract(fmt::format("kafka.{}", count)))
      options[fmt::format("topic.{}", count)] = other.mapped();
  }
  TRY(CheckKnown(options, std::to_array<std::string_view>({"kafka.partitions", "kafka.replicas",
                                                           "topic.partitions", "topic.replicas",
                                                           "kafka.topic."})));
  const Status made = MakeTopic(*TRY(OpenClient(streams.ContextOf(statement), store)),
                                quoted ? name : FoldNames(name), options, {});
  return !made && optional && made.error().code == Errc::kTableExists ? Status() : made;
}

Status ListEntities(Streams& streams, Statement& statement) {
  const std::string store = TRY(ParseStore(streams, statement));
  TRY(statement.parser.End());
  Listing listing{{"name", Listing::Number("partitions"), Listing::Number("replicas")}};
  if (store.empty()) {
    for (const auto& table : TRY(ParseTablesOfDatabase(statement)))
      listing.rows.push_back({table->path.table, *table->descriptor.bucket_count, 1});
    return statement.Reply(listing);
  }
  TRY(statement.Check(Operation::kDescribe, Resource::Cluster()));
  for (const auto& [name, shape] :
       TRY(ListTopics(*TRY(OpenClient(streams.ContextOf(statement), store))))) {
    if (!name.starts_with("__")) listing.rows.push_back({name, shape.partitions, shape.replicas});
  }
  return statement.Reply(listing);
}

Status DescribeEntity(Streams& streams, Statement& statement) {
  const Relation entity = TRY(ParseEntity(streams, statement, Operation::kDescribe));
  TRY(statement.parser.End());
  const Context context = streams.ContextOf(statement);
  std::string name = entity.topic;
  TopicShape shape;
  Properties settings;
  if (entity.in_topic()) {
    const auto client = TRY(OpenClient(context, entity.store));
    shape = TRY(FindTopic(*client, name));
    settings = TRY(SettingsOf(*client, name, false));
  } else {
    const auto table = TRY(TableOf(context.catalog, entity));
    std::tie(name, shape, settings) =
        std::tuple(table->path.table, TopicShape{*table->descriptor.bucket_count, 1},
                   DeclaredProperties(table->descriptor.properties));
  }
  int64_t offsets = 0;
  for (const OffsetRange range : TRY(ExtentsOf(context, entity)) | std::views::values)
    offsets += range.end - range.begin;
  const auto pair = [](const auto& setting) { return setting.first + "=" + setting.second; };
  return statement.Reply(
      {{"name", "store", Listing::Number("partitions"), Listing::Number("replicas"),
        Listing::Number("offsets"), "settings"},
       {{name, entity.in_topic() ? entity.store : std::string(kOwnStore), shape.partitions,
         shape.replicas, offsets,
         fmt::to_string(fmt::join(settings | std::views::transform(pair), ", "))}}});
}

Status DropEntity(Streams& streams, Statement& statement) {
  const bool optional = statement.parser.Accept("IF EXISTS");
  const MutexLock lock(streams.defining);
  const Status dropped = [&]() -> Status {
    const Relation entity = TRY(ParseEntity(streams, statement, Operation::kDrop));
    TRY(statement.parser.End());
    if (!entity.in_topic())
      return Fail(Errc::kUnsupported, "{} is a table, which DROP STREAM or DROP TABLE removes",
                  entity.path);
    TRY(statement.Check(Operation::kDrop, Resource::Cluster()));
    TRY(CheckNoQueryUses(streams, "topic " + entity.topic,
                         [&](const Relation& used) { return used.SameEntity(entity); }));
    return DeleteTopic(*TRY(OpenClient(streams.ContextOf(statement), entity.store)), entity.topic);
  }();
  return !dropped && optional && dropped.error().code == Errc::kTableMissing ? Status() : dropped;
}

}  // namespace

Status MakeTopic(KafkaClient& client, const std::string& topic, const Properties& options,
                 TopicShape shape) {
  constexpr std::string_view kPrefix = "kafka.topic.";
  shape.partitions = TRY(CountOf(options, "topic.partitions")).value_or(shape.partitions);
  shape.replicas = TRY(CountOf(options, "topic.replicas")).value_or(shape.replicas);
  Properties settings;
  for (const auto& [name, value] : options) {
    if (name.starts_with(kPrefix)) settings[name.substr(kPrefix.size())] = value;
  }
  return CreateTopic(client, topic, shape, settings);
}

Result<Relation> ParseEntity(Streams& streams, Statement& statement, Operation operation) {
  const bool quoted = statement.parser.next().kind != Token::Kind::kWord;
  std::string name = TRY(ParseLooseName(statement.parser));
  const std::optional<std::string> named = TRY(ParseInStore(streams, statement));
  const std::string& database = statement.session.database;
  const std::vector<Relation> relations = streams.directory().Relations();
  const auto find_declared = [&](const std::optional<std::string>& store) {
    return std::ranges::find_if(relations, [&](const Relation& relation) {
      return relation.topic == name &&
             (store ? relation.store == *store : relation.path.database == database) &&
             CheckRight(statement, operation, relation);
    });
  };
  if (const auto declared = find_declared({});
      !named && declared != relations.end() && declared->in_topic())
    return *declared;
  if (!named || named->empty()) {
    // A stream's name is taken for its topic's, unless that is to be dropped.
    const size_t dot = name.find('.');
    const bool qualified =
        dot != std::string::npos && statement.backend.catalog.GetDatabase(name.substr(0, dot));
    Result<Relation> relation =
        FindRelation(streams, statement,
                     qualified ? TablePath{name.substr(0, dot), name.substr(dot + 1)}
                               : TablePath{database, name},
                     operation);
    const bool found =
        relation && (!relation->in_topic() || (!named && (operation != Operation::kDrop ||
                                                          relation->topic == FoldNames(name))));
    if (found || (!relation && (named || streams.directory().Peers(Peer::Kind::kStore).empty())))
      return relation;
    if (named) return Fail(Errc::kTableMissing, "{} is a topic, not a table", relation->path);
  }
  const std::string store = named ? *named : TRY(OnlyStore(streams));
  if (const auto declared = find_declared(store); declared != relations.end()) return *declared;
  TRY(statement.Check(operation, Resource::Cluster()));
  const auto client = TRY(OpenClient(streams.ContextOf(statement), store));
  if (!quoted && name != FoldNames(name) && !FindTopic(*client, name)) name = FoldNames(name);
  TRY(FindTopic(*client, name));
  const auto declared = find_declared(store);
  return declared != relations.end() ? *declared : Relation{.store = store, .topic = name};
}

void RegisterEntityStatements(Sql& sql, Streams& streams) {
  const auto bound = [&](auto handler) { return std::bind_front(handler, std::ref(streams)); };
  for (const char* words : {"CREATE ENTITY", "CREATE TOPIC"})
    sql.Register({words, bound(CreateEntity)});
  for (const char* words : {"LIST ENTITIES", "SHOW ENTITIES", "LIST TOPICS", "SHOW TOPICS"})
    sql.Register({words, bound(ListEntities)});
  for (const char* words : {"DESCRIBE ENTITY", "DESCRIBE TOPIC"})
    sql.Register({.words = words, .run = bound(DescribeEntity), .takes = NameFollows});
  for (const char* words : {"DROP ENTITY", "DROP TOPIC"}) sql.Register({words, bound(DropEntity)});
}

}  // namespace freshet::stream
