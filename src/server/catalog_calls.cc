#include <ranges>

#include "server/calls.h"

namespace freshet::calls {
namespace {

Catalog& CatalogOf(const Call& call) { return call.node().catalog(); }
TablePath PathOf(const auto& request) {
  return {request.path().database(), request.path().table()};
}

IfExists IfExistsOf(const auto& request) {
  return request.ignore_if_exists() ? IfExists::kIgnore : IfExists::kFail;
}
IfMissing IfMissingOf(const auto& request) {
  return request.ignore_if_missing() ? IfMissing::kIgnore : IfMissing::kFail;
}

PartitionSpec SpecOf(const pb::PartitionSpec& message) {
  PartitionSpec spec;
  for (const pb::KeyValue& entry : message.values()) spec.emplace_back(entry.key(), entry.value());
  return spec;
}

void SetTimes(auto& response, const auto& entry) {
  response.set_created_time(entry.created.time_since_epoch().count());
  response.set_modified_time(entry.modified.time_since_epoch().count());
}

}  // namespace

Status CreateDatabase(const Call& call, const pb::CreateDatabaseRequest& request,
                      pb::Empty& /*response*/) {
  DatabaseDescriptor descriptor;
  if (request.has_database_json())
    descriptor = TRY(ParseDatabaseDescriptor(request.database_json()));
  return CatalogOf(call).CreateDatabase(request.database(), std::move(descriptor),
                                        IfExistsOf(request));
}

Status DropDatabase(const Call& call, const pb::DropDatabaseRequest& request,
                    pb::Empty& /*response*/) {
  TRY(CatalogOf(call).DropDatabase(request.database(), IfMissingOf(request),
                                   request.cascade() ? IfNotEmpty::kCascade : IfNotEmpty::kFail));
  call.node().NoteDrop();
  return {};
}

Status ListDatabases(const Call& call, const pb::ListDatabasesRequest& request,
                     pb::ListDatabasesResponse& response) {
  for (const DatabaseInfo& database : CatalogOf(call).ListDatabases()) {
    if (!request.include_summary()) {
      response.add_names(database.name);
      continue;
    }
    auto& summary = *response.add_summaries();
    summary.set_name(database.name);
    summary.set_created_time(database.created.time_since_epoch().count());
    summary.set_table_count(database.table_count);
  }
  return {};
}

Status DatabaseExists(const Call& call, const pb::DatabaseRequest& request,
                      pb::ExistsResponse& response) {
  response.set_exists(CatalogOf(call).GetDatabase(request.database()).has_value());
  return {};
}

Status GetDatabaseInfo(const Call& call, const pb::DatabaseRequest& request,
                       pb::GetDatabaseInfoResponse& response) {
  const DatabaseInfo database = TRY(CatalogOf(call).GetDatabase(request.database()));
  response.set_database_json(ToJson(database.descriptor));
  SetTimes(response, database);
  return {};
}

Status CreateTable(const Call& call, const pb::CreateTableRequest& request,
                   pb::Empty& /*response*/) {
  return CatalogOf(call).CreateTable(
      PathOf(request), TRY(ParseTableDescriptor(request.table_json())), IfExistsOf(request));
}

Status DropTable(const Call& call, const pb::DropTableRequest& request, pb::Empty& /*response*/) {
  TRY(CatalogOf(call).DropTable(PathOf(request), IfMissingOf(request)));
  call.node().NoteDrop();
  return {};
}

Status ListTables(const Call& call, const pb::DatabaseRequest& request,
                  pb::ListTablesResponse& response) {
  for (const std::string& name : TRY(CatalogOf(call).ListTables(request.database()))) {
    response.add_names(name);
  }
  return {};
}

Status TableExists(const Call& call, const pb::TableRequest& request,
                   pb::ExistsResponse& response) {
  response.set_exists(CatalogOf(call).GetTable(PathOf(request)).has_value());
  return {};
}

Status GetTableInfo(const Call& call, const pb::TableRequest& request,
                    pb::GetTableInfoResponse& response) {
  const auto table = TRY(CatalogOf(call).GetTable(PathOf(request)));
  response.set_table_id(std::to_underlying(table->id));
  response.set_schema_id(table->schema_id);
  response.set_table_json(ToJson(table->descriptor));
  SetTimes(response, *table);
  return {};
}

Status GetTableSchema(const Call& call, const pb::GetTableSchemaRequest& request,
                      pb::GetTableSchemaResponse& response) {
  const auto table = TRY(CatalogOf(call).GetTable(PathOf(request)));
  if (request.has_schema_id() && request.schema_id() != table->schema_id) {
    return Fail(Errc::kSchemaMissing, "table {} has no schema {}", table->path,
                request.schema_id());
  }
  response.set_schema_id(table->schema_id);
  response.set_schema_json(ToJson(table->descriptor.schema));
  return {};
}

Status GetLakeSnapshot(const Call& call, const pb::TableRequest& request, pb::Empty& /*response*/) {
  const auto table = TRY(CatalogOf(call).GetTable(PathOf(request)));
  return Fail(Errc::kLakeSnapshotMissing, "table {} has no lake snapshot", table->path);
}

Status CreatePartition(const Call& call, const pb::CreatePartitionRequest& request,
                       pb::Empty& /*response*/) {
  return CatalogOf(call).CreatePartition(PathOf(request), SpecOf(request.spec()),
                                         IfExistsOf(request));
}

Status DropPartition(const Call& call, const pb::DropPartitionRequest& request,
                     pb::Empty& /*response*/) {
  TRY(CatalogOf(call).DropPartition(PathOf(request), SpecOf(request.spec()), IfMissingOf(request)));
  call.node().NoteDrop();
  return {};
}

Status ListPartitions(const Call& call, const pb::ListPartitionsRequest& request,
                      pb::ListPartitionsResponse& response) {
  const auto table = TRY(CatalogOf(call).GetTable(PathOf(request)));
  for (const PartitionInfo& partition :
       TRY(CatalogOf(call).ListPartitions(*table, SpecOf(request.partial_spec())))) {
    auto& entry = *response.add_partitions();
    entry.set_partition_id(std::to_underlying(partition.id));
    entry.set_bucket_count(partition.bucket_count);
    for (const auto& [key, value] :
         std::views::zip(table->descriptor.partition_key, partition.values)) {
      pb::KeyValue& pair = *entry.mutable_spec()->add_values();
      pair.set_key(key);
      pair.set_value(value);
    }
  }
  return {};
}

}  // namespace freshet::calls
