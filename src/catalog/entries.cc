#include "catalog/entries.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/bytes.h"
#include "base/json.h"

namespace freshet {
namespace {

// Of the entries of tables and partitions.
constexpr int64_t kEntryVersion = 3;

}  // namespace

void TableInfo::ReplaceSchema(Schema next) {
  const auto last =
      std::make_shared<const Schema>(std::exchange(descriptor.schema, std::move(next)));
  const std::vector<Field>& columns = descriptor.schema.columns;
  for (auto& [schema, to_current] : earlier_schemas) to_current = {schema->columns, columns};
  earlier_schemas.emplace_back(last, SchemaMapping(last->columns, columns));
}

Result<Generation> TableInfo::GenerationOf(const BucketId& bucket) const {
  if (bucket.generation == GenerationId{}) return first_generation();
  for (const Generation& generation : generations | std::views::values) {
    if (generation.id == bucket.generation) return generation;
  }
  return GenerationReplaced(*this);
}

Result<KeyCodec> TableInfo::BucketKeyOf(const Generation& generation) const {
  Encodings encodings = options;
  encodings.lake = generation.hash;
  return KeyCodec::ForBucketKey(descriptor, encodings);
}

std::unexpected<Error> GenerationReplaced(const TableInfo& table) {
  return Fail(Errc::kPartitionMissing, "buckets of table {} have just been replaced", table.path);
}

std::string Encode(const DatabaseInfo& database) {
  std::string out;
  PutSized(out, database.name);
  Put<Timestamp>(out, database.created);
  Put<Timestamp>(out, database.modified);
  return out + ToJson(database.descriptor);
}

Result<DatabaseInfo> DecodeDatabase(std::string_view stored) {
  ByteReader in(stored);
  DatabaseInfo database;
  database.name = in.Sized();
  database.created = in.Get<Timestamp>();
  database.modified = in.Get<Timestamp>();
  if (!in.ok()) return Fail(Errc::kDamaged, "the catalog holds a damaged database");
  database.descriptor = TRY(ParseDatabaseDescriptor(in.rest()));
  return database;
}

std::string Encode(const TableInfo& table) {
  Json generations = Json::array();
  for (const auto& [partition, generation] : table.generations)
    generations.push_back({partition, generation.id, generation.bucket_count, generation.hash});
  return Versioned(kEntryVersion, {{"id", table.id},
                                   {"database", table.path.database},
                                   {"name", table.path.table},
                                   {"descriptor", ToJson(table.descriptor)},
                                   {"schema", table.schema_id()},
                                   {"generations", generations},
                                   {"created", MillisOf(table.created)},
                                   {"modified", MillisOf(table.modified)}});
}

Result<TableInfo> DecodeTable(std::string_view stored, const SchemaFinder& find_earlier) {
  const auto read = [&](const Json& json) -> Result<TableInfo> {
    TableInfo table{
        .id = json.at("id"),
        .path = {json.at("database"), json.at("name")},
        .descriptor = TRY(ParseTableDescriptor(json.at("descriptor").get<std::string>())),
        .created = TimeOf(json.at("created")),
        .modified = TimeOf(json.at("modified"))};
    table.options = TRY(ParseTableOptions(table.descriptor.properties));
    for (SchemaId id = 1; id < json.at("schema").get<SchemaId>(); ++id) {
      const std::shared_ptr<const Schema> schema = TRY(find_earlier(id));
      table.earlier_schemas.emplace_back(
          schema, SchemaMapping(schema->columns, table.descriptor.schema.columns));
    }
    for (const Json& swapped : json.at("generations"))
      table.generations[swapped.at(0)] = {swapped.at(1), swapped.at(2), swapped.at(3)};
    return table;
  };
  return ReadVersioned("a table's entry in the catalog", kEntryVersion, stored, read);
}

std::string Encode(const PartitionInfo& partition) {
  return Versioned(
      kEntryVersion,
      {{"id", partition.id}, {"table", partition.table}, {"values", partition.values}});
}

Result<PartitionInfo> DecodePartition(std::string_view stored) {
  const auto read = [](const Json& json) -> Result<PartitionInfo> {
    const std::vector<std::string> values = json.at("values");
    return PartitionInfo{json.at("id"), json.at("table"), fmt::to_string(fmt::join(values, "$")),
                         values};
  };
  return ReadVersioned("a partition's entry in the catalog", kEntryVersion, stored, read);
}

}  // namespace freshet
