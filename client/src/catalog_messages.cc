#include <algorithm>

#include "messages.h"

namespace freshet::client {
namespace {

void SetSpec(freshet_pb_PartitionSpec* message, const Spec& spec, const Arena& arena) {
  for (const auto& [key, value] : spec) {
    auto* entry = PB(PartitionSpec, add_values)(message, arena);
    PB(KeyValue, set_key)(entry, Text(key));
    PB(KeyValue, set_value)(entry, Text(value));
  }
}

Metadata::Server ServerOf(const freshet_pb_ServerNode* node) {
  return {PB(ServerNode, id)(node),
          {std::string(Text(PB(ServerNode, host)(node))), PB(ServerNode, port)(node)}};
}

auto LeadersOf(std::span<const freshet_pb_BucketMetadata* const> buckets,
               const std::vector<Metadata::Server>& servers) {
  std::vector<std::optional<Endpoint>> leaders(buckets.size());
  for (const auto* bucket : buckets) {
    const size_t index = PB(BucketMetadata, bucket_id)(bucket);
    const auto leader =
        std::ranges::find(servers, PB(BucketMetadata, leader_id)(bucket), &Metadata::Server::id);
    if (PB(BucketMetadata, has_leader_id)(bucket) && leader != servers.end() &&
        index < leaders.size()) {
      leaders[index] = leader->endpoint;
    }
  }
  return leaders;
}

}  // namespace

Fault ReadError(std::string_view reply) {
  const Arena arena;
  const auto error = arena.Parse(PB(ErrorResponse, parse_ex), reply);
  if (!error) return error.error();
  const int32_t code = PB(ErrorResponse, error_code)(*error);
  return {code == ErrorCode::NONE ? ErrorCode::UNKNOWN_SERVER_ERROR : code,
          std::string(Text(PB(ErrorResponse, error_message)(*error)))};
}

Request ApiVersions() {
  const Arena arena;
  auto* request = PB(ApiVersionsRequest, new)(arena);
  PB(ApiVersionsRequest, set_client_name)(request, Text("freshet-cpp"));
  PB(ApiVersionsRequest, set_client_version)(request, Text(FRESHET_VERSION));
  return arena.Finish(ApiKey::kApiVersions, PB(ApiVersionsRequest, serialize), request);
}

Outcome<std::unordered_map<ApiKey, int16_t>> ReadApiVersions(std::string_view reply) {
  const Arena arena;
  std::unordered_map<ApiKey, int16_t> versions;
  for (const auto* api : Each(PB(ApiVersionsResponse, apis),
                              TRY(arena.Parse(PB(ApiVersionsResponse, parse_ex), reply)))) {
    versions[static_cast<ApiKey>(PB(ApiVersionsResponse_Api, key)(api))] =
        static_cast<int16_t>(PB(ApiVersionsResponse_Api, max_version)(api));
  }
  return versions;
}

Request Authenticate(std::string_view mechanism, std::string_view token) {
  const Arena arena;
  auto* request = PB(AuthenticateRequest, new)(arena);
  PB(AuthenticateRequest, set_mechanism)(request, Text(mechanism));
  PB(AuthenticateRequest, set_token)(request, Text(token));
  return arena.Finish(ApiKey::kAuthenticate, PB(AuthenticateRequest, serialize), request);
}

Request GetMetadata(const Owner* owner) {
  const Arena arena;
  auto* request = PB(MetadataRequest, new)(arena);
  if (owner) SetPath(PB(MetadataRequest, add_tables)(request, arena), owner->table);
  if (owner && owner->partition) {
    PB(MetadataRequest, add_partition_ids)(request, std::to_underlying(*owner->partition), arena);
  } else if (owner && owner->partition_name) {
    auto* path = PB(MetadataRequest, add_partitions)(request, arena);
    PB(PartitionPath, set_database)(path, Text(owner->table.database_name));
    PB(PartitionPath, set_table)(path, Text(owner->table.table_name));
    PB(PartitionPath, set_partition)(path, Text(*owner->partition_name));
  }
  return arena.Finish(ApiKey::kGetMetadata, PB(MetadataRequest, serialize), request);
}

Outcome<Metadata> ReadMetadata(std::string_view reply) {
  const Arena arena;
  const auto* response = TRY(arena.Parse(PB(MetadataResponse, parse_ex), reply));
  Metadata metadata;
  if (const auto* node = PB(MetadataResponse, coordinator)(response)) {
    metadata.coordinator = ServerOf(node);
  }
  for (const auto* node : Each(PB(MetadataResponse, tablet_servers), response)) {
    metadata.tablet_servers.push_back(ServerOf(node));
  }
  for (const auto* table : Each(PB(MetadataResponse, tables), response)) {
    metadata.owners.push_back(
        {.table = TableId{PB(MetadataResponse_Table, table_id)(table)},
         .leaders =
             LeadersOf(Each(PB(MetadataResponse_Table, buckets), table), metadata.tablet_servers)});
  }
  for (const auto* partition : Each(PB(MetadataResponse, partitions), response)) {
    metadata.owners.push_back({TableId{PB(MetadataResponse_Partition, table_id)(partition)},
                               PartitionId{PB(MetadataResponse_Partition, partition_id)(partition)},
                               std::string(Text(PB(MetadataResponse_Partition, name)(partition))),
                               LeadersOf(Each(PB(MetadataResponse_Partition, buckets), partition),
                                         metadata.tablet_servers)});
  }
  return metadata;
}

Request AboutDatabase(ApiKey key, std::string_view database) {
  const Arena arena;
  auto* request = PB(DatabaseRequest, new)(arena);
  PB(DatabaseRequest, set_database)(request, Text(database));
  return arena.Finish(key, PB(DatabaseRequest, serialize), request);
}

Request AboutTable(ApiKey key, const Path& table) {
  const Arena arena;
  auto* request = PB(TableRequest, new)(arena);
  SetPath(PB(TableRequest, mutable_path)(request, arena), table);
  return arena.Finish(key, PB(TableRequest, serialize), request);
}

Request CreateDatabase(std::string_view database, std::string_view json, bool ignore) {
  const Arena arena;
  auto* request = PB(CreateDatabaseRequest, new)(arena);
  PB(CreateDatabaseRequest, set_database)(request, Text(database));
  PB(CreateDatabaseRequest, set_database_json)(request, Text(json));
  PB(CreateDatabaseRequest, set_ignore_if_exists)(request, ignore);
  return arena.Finish(ApiKey::kCreateDatabase, PB(CreateDatabaseRequest, serialize), request);
}

Request DropDatabase(std::string_view database, bool ignore, bool cascade) {
  const Arena arena;
  auto* request = PB(DropDatabaseRequest, new)(arena);
  PB(DropDatabaseRequest, set_database)(request, Text(database));
  PB(DropDatabaseRequest, set_ignore_if_missing)(request, ignore);
  PB(DropDatabaseRequest, set_cascade)(request, cascade);
  return arena.Finish(ApiKey::kDropDatabase, PB(DropDatabaseRequest, serialize), request);
}

Request CreateTable(const Path& table, std::string_view json, bool ignore) {
  const Arena arena;
  auto* request = PB(CreateTableRequest, new)(arena);
  SetPath(PB(CreateTableRequest, mutable_path)(request, arena), table);
  PB(CreateTableRequest, set_table_json)(request, Text(json));
  PB(CreateTableRequest, set_ignore_if_exists)(request, ignore);
  return arena.Finish(ApiKey::kCreateTable, PB(CreateTableRequest, serialize), request);
}

Request DropTable(const Path& table, bool ignore) {
  const Arena arena;
  auto* request = PB(DropTableRequest, new)(arena);
  SetPath(PB(DropTableRequest, mutable_path)(request, arena), table);
  PB(DropTableRequest, set_ignore_if_missing)(request, ignore);
  return arena.Finish(ApiKey::kDropTable, PB(DropTableRequest, serialize), request);
}

// The request to drop one has the same fields.
Request ChangePartition(ApiKey key, const Path& table, const Spec& spec, bool ignore) {
  const Arena arena;
  auto* request = PB(CreatePartitionRequest, new)(arena);
  SetPath(PB(CreatePartitionRequest, mutable_path)(request, arena), table);
  SetSpec(PB(CreatePartitionRequest, mutable_spec)(request, arena), spec, arena);
  PB(CreatePartitionRequest, set_ignore_if_exists)(request, ignore);
  return arena.Finish(key, PB(CreatePartitionRequest, serialize), request);
}

Request ListPartitions(const Path& table, const Spec& partial) {
  const Arena arena;
  auto* request = PB(ListPartitionsRequest, new)(arena);
  SetPath(PB(ListPartitionsRequest, mutable_path)(request, arena), table);
  if (!partial.empty()) {
    SetSpec(PB(ListPartitionsRequest, mutable_partial_spec)(request, arena), partial, arena);
  }
  return arena.Finish(ApiKey::kListPartitions, PB(ListPartitionsRequest, serialize), request);
}

Request GetSchema(const Path& table, SchemaId id) {
  const Arena arena;
  auto* request = PB(GetTableSchemaRequest, new)(arena);
  SetPath(PB(GetTableSchemaRequest, mutable_path)(request, arena), table);
  PB(GetTableSchemaRequest, set_schema_id)(request, id);
  return arena.Finish(ApiKey::kGetTableSchema, PB(GetTableSchemaRequest, serialize), request);
}

Outcome<bool> ReadExists(std::string_view reply) {
  const Arena arena;
  return PB(ExistsResponse, exists)(TRY(arena.Parse(PB(ExistsResponse, parse_ex), reply)));
}

Outcome<std::vector<std::string>> ReadNames(std::string_view reply) {
  const Arena arena;
  std::vector<std::string> names;
  for (const upb_StringView name :
       Each(PB(ListTablesResponse, names),
            TRY(arena.Parse(PB(ListTablesResponse, parse_ex), reply)))) {
    names.emplace_back(Text(name));
  }
  return names;
}

Outcome<Description> ReadDatabaseInfo(std::string_view reply) {
  const Arena arena;
  const auto* info = TRY(arena.Parse(PB(GetDatabaseInfoResponse, parse_ex), reply));
  return Description{.json = Text(PB(GetDatabaseInfoResponse, database_json)(info)),
                     .created = PB(GetDatabaseInfoResponse, created_time)(info),
                     .modified = PB(GetDatabaseInfoResponse, modified_time)(info)};
}

Outcome<Description> ReadTableInfo(std::string_view reply) {
  const Arena arena;
  const auto* info = TRY(arena.Parse(PB(GetTableInfoResponse, parse_ex), reply));
  return Description{
      Text(PB(GetTableInfoResponse, table_json)(info)),
      TableId{PB(GetTableInfoResponse, table_id)(info)}, PB(GetTableInfoResponse, schema_id)(info),
      PB(GetTableInfoResponse, created_time)(info), PB(GetTableInfoResponse, modified_time)(info)};
}

Outcome<Description> ReadSchema(std::string_view reply) {
  const Arena arena;
  const auto* schema = TRY(arena.Parse(PB(GetTableSchemaResponse, parse_ex), reply));
  return Description{Text(PB(GetTableSchemaResponse, schema_json)(schema))};
}

// Servers give the values in the order of the partition key.
Outcome<std::vector<fluss::PartitionInfo>> ReadPartitions(std::string_view reply) {
  const Arena arena;
  std::vector<fluss::PartitionInfo> partitions;
  for (const auto* partition :
       Each(PB(ListPartitionsResponse, partitions),
            TRY(arena.Parse(PB(ListPartitionsResponse, parse_ex), reply)))) {
    std::string name;
    for (const auto* entry :
         Each(PB(PartitionSpec, values), PB(ListPartitionsResponse_Partition, spec)(partition))) {
      name.append(name.empty() ? "" : "$").append(Text(PB(KeyValue, value)(entry)));
    }
    partitions.emplace_back(PB(ListPartitionsResponse_Partition, partition_id)(partition), name);
  }
  return partitions;
}

Outcome<fluss::LakeSnapshot> ReadLakeSnapshot(std::string_view reply) {
  const Arena arena;
  const auto* response = TRY(arena.Parse(PB(GetLakeSnapshotResponse, parse_ex), reply));
  fluss::LakeSnapshot snapshot{PB(GetLakeSnapshotResponse, snapshot_id)(response)};
  for (const auto* bucket : Each(PB(GetLakeSnapshotResponse, buckets), response)) {
    if (!PB(GetLakeSnapshotResponse_Bucket, has_offset)(bucket)) continue;
    snapshot.bucket_offsets.push_back(
        {PB(GetLakeSnapshotResponse, table_id)(response),
         PB(GetLakeSnapshotResponse_Bucket, has_partition_id)(bucket)
             ? PB(GetLakeSnapshotResponse_Bucket, partition_id)(bucket)
             : -1,
         PB(GetLakeSnapshotResponse_Bucket, bucket_id)(bucket),
         PB(GetLakeSnapshotResponse_Bucket, offset)(bucket)});
  }
  return snapshot;
}

}  // namespace freshet::client
