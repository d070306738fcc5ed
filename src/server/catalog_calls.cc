#include <ranges>

#include "server/calls.h"

namespace freshet::calls {
namespace {

Catalog& CatalogOf(const Call& call) { return call.node().catalog(); }

Result<std::shared_ptr<const TableInfo>> FindTable(const Call& call, const auto& request) {
  return CatalogOf(call).GetTable(TRY(CheckedPath(call, Operation::kDescribe, request)));
}

Status CheckDatabase(const Call& call, Operation operation, const std::string& name) {
  return call.Check(operation, Resource::Database(name));
}

IfExists IfExistsOf(const auto& request) {
  return request.ignore_if_exists() ? IfExists::kIgnore : IfExists::kFail;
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
  TRY(call.Check(Operation::kCreate, Resource::Cluster()));
  DatabaseDescriptor descriptor;
  if (request.has_database_json())
    descriptor = TRY(ParseDatabaseDescriptor(request.database_json()));
  return CatalogOf(call).CreateDatabase(request.database(), std::move(descriptor),
                                        IfExistsOf(request));
}

Status DropDatabase(const Call& call, const pb::DropDatabaseRequest& request,
                    pb::Empty& /*response*/) {
  TRY(CheckDatabase(call, Operation::kDrop, request.database()));
  TRY(CatalogOf(call).DropDatabase(request.database(), IfMissingOf(request),
                                   request.cascade() ? IfNotEmpty::kCascade : IfNotEmpty::kFail));
  call.node().NoteDrop();
  return {};
}

Status ListDatabases(const Call& call, const pb::ListDatabasesRequest& request,
                     pb::ListDatabasesResponse& response) {
  for (const DatabaseInfo& database : CatalogOf(call).ListDatabases()) {
    if (!CheckDatabase(call, Operation::kDescribe, database.name)) continue;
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
  // Connectors check the default database before anything else, whoever they log in as.
  const bool visible = request.database() == kDefaultDatabase ||
                       CheckDatabase(call, Operation::kDescribe, request.database());
  response.set_exists(visible && CatalogOf(call).GetDatabase(request.database()));
  return {};
}

Status GetDatabaseInfo(const Call& call, const pb::DatabaseRequest& request,
                       pb::GetDatabaseInfoResponse& response) {
  TRY(CheckDatabase(call, Operation::kDescribe, request.database()));
  const DatabaseInfo database = TRY(CatalogOf(call).GetDatabase(request.database()));
  response.set_database_json(ToJson(database.descriptor));
  SetTimes(response, database);
  return {};
}

Status CreateTable(const Call& call, const pb::CreateTableRequest& request,
                   pb::Empty& /*response*/) {
  TRY(CheckDatabase(call, Operation::kCreate, request.path().database()));
  TRY(CatalogOf(call).CreateTable(PathOf(request), TRY(ParseTableDescriptor(request.table_json())),
                                  IfExistsOf(request)));
  call.node().lifecycle().RollPartitions(PathOf(request));
  return {};
}

Status DropTable(const Call& call, const pb::DropTableRequest& request, pb::Empty& /*response*/) {
  TRY(CatalogOf(call).DropTable(TRY(CheckedPath(call, Operation::kDrop, request)),
                                IfMissingOf(request)));
  call.node().NoteDrop();
  return {};
}

Status ListTables(const Call& call, const pb::DatabaseRequest& request,
                  pb::ListTablesResponse& response) {
  for (const std::string& name : TRY(CatalogOf(call).ListTables(request.database()))) {
    if (call.Check(Operation::kDescribe, Resource::Table({request.database(), name})))
      response.add_names(name);
  }
  return {};
}

Status TableExists(const Call& call, const pb::TableRequest& request,
                   pb::ExistsResponse& response) {
  response.set_exists(FindTable(call, request).has_value());
  return {};
}

Status GetTableInfo(const Call& call, const pb::TableRequest& request,
                    pb::GetTableInfoResponse& response) {
  const auto table = TRY(FindTable(call, request));
  response.set_table_id(std::to_underlying(table->id));
  response.set_schema_id(table->schema_id());
  response.set_table_json(CatalogOf(call).DescribeToClients(*table));
  SetTimes(response, *table);
  return {};
}

Status GetTableSchema(const Call& call, const pb::GetTableSchemaRequest& request,
                      pb::GetTableSchemaResponse& response) {
  const auto table = TRY(FindTable(call, request));
  const int32_t id = request.has_schema_id() ? request.schema_id() : table->schema_id();
  const Schema* schema = table->FindSchema(id);
  if (!schema) return Fail(Errc::kSchemaMissing, "table {} has no schema {}", table->path, id);
  response.set_schema_id(id);
  response.set_schema_json(ToJson(*schema));
  return {};
}

Status CreatePartition(const Call& call, const pb::CreatePartitionRequest& request,
                       pb::Empty& /*response*/) {
  return CatalogOf(call).CreatePartition(TRY(CheckedPath(call, Operation::kWrite, request)),
                                         SpecOf(request.spec()), IfExistsOf(request));
}

Status DropPartition(const Call& call, const pb::DropPartitionRequest& request,
                     pb::Empty& /*response*/) {
  TRY(CatalogOf(call).DropPartition(TRY(CheckedPath(call, Operation::kWrite, request)),
                                    SpecOf(request.spec()), IfMissingOf(request)));
  call.node().NoteDrop();
  return {};
}

Status ListPartitions(const Call& call, const pb::ListPartitionsRequest& request,
                      pb::ListPartitionsResponse& response) {
  const auto table = TRY(FindTable(call, request));
  for (const PartitionInfo& partition :
       TRY(CatalogOf(call).ListPartitions(*table, SpecOf(request.partial_spec())))) {
    auto& entry = *response.add_partitions();
    entry.set_partition_id(std::to_underlying(partition.id));
    entry.set_bucket_count(table->GenerationOf(partition.name).bucket_count);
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
