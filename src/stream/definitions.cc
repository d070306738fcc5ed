#include "stream/definitions.h"

#include "base/json.h"

namespace freshet::stream {
namespace {

constexpr int kDefinitionVersion = 1;

}  // namespace

std::string_view format_as(Format format) {
  return std::array{"json", "avro", "primitive"}[std::to_underlying(format)];
}

Relation Relation::Of(const TableInfo& table) {
  return {.path = table.path,
          .schema = table.descriptor.schema,
          .topic = table.path.table,
          .table = table.id,
          .bucket_key = table.descriptor.bucket_key};
}

std::vector<Field> Relation::KeyFields() const {
  if (key_type)
    return key_type->kind == TypeKind::kRow ? key_type->children
                                            : std::vector<Field>{{"rowkey", *key_type}};
  std::vector<Field> fields;
  for (const std::string& name : keyed() ? schema.primary_key : bucket_key)
    fields.push_back(schema.columns[*schema.Find(name)]);
  return fields;
}

std::string Encode(const Peer& peer) {
  return Versioned(kDefinitionVersion,
                   {{"kind", peer.kind}, {"name", peer.name}, {"options", peer.options}});
}

Status Decode(std::string_view stored, Peer& peer) {
  return ReadVersioned("a store's definition", kDefinitionVersion, stored, [&](const Json& json) {
    peer = {json.at("kind"), json.at("name"), json.at("options")};
    return Status();
  });
}

std::string Encode(const Relation& relation) {
  Schema key;
  if (relation.key_type) key.columns.push_back({"rowkey", *relation.key_type});
  return Versioned(kDefinitionVersion, {{"database", relation.path.database},
                                        {"name", relation.path.table},
                                        {"database_created", MillisOf(relation.database_created)},
                                        {"schema", ToJson(relation.schema)},
                                        {"options", relation.options},
                                        {"store", relation.store},
                                        {"topic", relation.topic},
                                        {"value_format", relation.value_format},
                                        {"key_format", relation.key_format},
                                        {"key", relation.key_type ? ToJson(key) : ""},
                                        {"table", relation.table},
                                        {"bucket_key", relation.bucket_key},
                                        {"made_table", relation.made_table}});
}

Status Decode(std::string_view stored, Relation& relation) {
  return ReadVersioned(
      "a stream's definition", kDefinitionVersion, stored, [&](const Json& json) -> Status {
        const Schema schema = TRY(ParseSchema(json.at("schema").get<std::string>()));
        relation = {.path = {json.at("database"), json.at("name")},
                    .database_created = TimeOf(json.at("database_created")),
                    .schema = schema,
                    .options = json.at("options"),
                    .store = json.at("store"),
                    .topic = json.at("topic"),
                    .value_format = json.at("value_format"),
                    .key_format = json.at("key_format"),
                    .table = json.at("table"),
                    .bucket_key = json.at("bucket_key"),
                    .made_table = json.at("made_table")};
        if (const std::string key = json.at("key"); !key.empty())
          relation.key_type = TRY(ParseSchema(key)).columns.at(0).type;
        return {};
      });
}

std::string Encode(const QueryDefinition& query) {
  Json start = Json::array();
  for (const auto& [partition, offset] : query.start)
    start.push_back({partition.owner, partition.bucket, offset});
  return Versioned(kDefinitionVersion, {{"id", query.id},
                                        {"user", query.owner.user},
                                        {"host", query.owner.host},
                                        {"trusted", query.owner.trusted},
                                        {"created", MillisOf(query.created)},
                                        {"text", query.text},
                                        {"select", query.select},
                                        {"source", Encode(query.source)},
                                        {"sink", Encode(query.sink)},
                                        {"made_sink", query.made_sink},
                                        {"targets", query.targets},
                                        {"options", query.options},
                                        {"start", start},
                                        {"terminated", query.terminated}});
}

Status Decode(std::string_view stored, QueryDefinition& query) {
  return ReadVersioned("a stream query's definition", kDefinitionVersion, stored,
                       [&](const Json& json) -> Status {
                         query = {.id = json.at("id"),
                                  .owner = {json.at("user"), json.at("host"), json.at("trusted")},
                                  .created = TimeOf(json.at("created")),
                                  .text = json.at("text"),
                                  .select = json.at("select"),
                                  .made_sink = json.at("made_sink"),
                                  .targets = json.at("targets"),
                                  .options = json.at("options"),
                                  .terminated = json.at("terminated")};
                         for (const Json& entry : json.at("start"))
                           query.start[{entry.at(0), entry.at(1)}] = entry.at(2);
                         TRY(Decode(json.at("source").get<std::string>(), query.source));
                         return Decode(json.at("sink").get<std::string>(), query.sink);
                       });
}

}  // namespace freshet::stream
