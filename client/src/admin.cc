#include "fluss/admin.hpp"

#include "access.h"
#include "descriptions.h"
#include "open_table.h"

namespace fluss {
namespace {

using namespace freshet::client;
using freshet::ApiKey;

// Asks, and puts what `read` makes of the reply in `out`.
Result Query(const std::shared_ptr<Cluster>& state, const Request& request, const auto& read,
             auto& out) {
  return Guard(state, [&](Cluster& cluster) -> Done {
    const std::string reply = TRY(cluster.Ask(request));
    out = TRY(read(reply));
    return {};
  });
}

Result Change(const std::shared_ptr<Cluster>& state, const Request& request) {
  return Guard(state, [&](Cluster& cluster) { return cluster.Change(request); });
}

Outcome<TableInfo> Describe(Cluster& cluster, const TablePath& path) {
  const std::string reply = TRY(cluster.Ask(AboutTable(ApiKey::kGetTableInfo, path)));
  const Description description = TRY(ReadTableInfo(reply));
  return PublicInfo(path, description, TRY(freshet::ParseTableDescriptor(description.json)));
}

Done FindOffsets(Cluster& cluster, const Owner& owner, const std::vector<int32_t>& buckets,
                 const OffsetSpec& spec, std::unordered_map<int32_t, int64_t>& out) {
  const TableInfo table = TRY(Describe(cluster, owner.table));
  TRY(CheckPartitioned(table, owner.partition_name.has_value()));
  Placement placement = TRY(cluster.Place(owner, freshet::TableId{table.table_id}));
  return cluster.RetryAt(placement, [&](Deadline deadline) -> Done {
    std::map<Endpoint, std::vector<int32_t>> by_leader;
    for (const int32_t bucket : buckets) {
      const Endpoint leader = TRY(placement.Leader(bucket));
      by_leader[leader].push_back(bucket);
    }
    std::unordered_map<int32_t, int64_t> offsets;
    for (const auto& [leader, led] : by_leader) {
      const std::string reply =
          TRY(cluster.Call(leader, ListOffsets(placement.Bucket(0), led, spec), deadline));
      for (const Answer& answer : TRY(ReadOffsets(reply))) {
        if (answer.fault) return std::unexpected(*answer.fault);
        offsets[answer.bucket] = answer.offset;
      }
    }
    out = std::move(offsets);
    return {};
  });
}

}  // namespace

Result Admin::CreateDatabase(const std::string& database_name, const DatabaseDescriptor& descriptor,
                             bool ignore_if_exists) {
  return Guard(state_, [&](Cluster& cluster) {
    freshet::DatabaseDescriptor database{
        .custom_properties = {descriptor.properties.begin(), descriptor.properties.end()}};
    if (!descriptor.comment.empty()) database.comment = descriptor.comment;
    return cluster.Change(
        freshet::client::CreateDatabase(database_name, ToJson(database), ignore_if_exists));
  });
}

Result Admin::DropDatabase(const std::string& database_name, bool ignore_if_not_exists,
                           bool cascade) {
  return Change(state_,
                freshet::client::DropDatabase(database_name, ignore_if_not_exists, cascade));
}

Result Admin::ListDatabases(std::vector<std::string>& out) {
  return Query(state_, {ApiKey::kListDatabases}, ReadNames, out);
}

Result Admin::DatabaseExists(const std::string& database_name, bool& out) {
  return Query(state_, AboutDatabase(ApiKey::kDatabaseExists, database_name), ReadExists, out);
}

Result Admin::GetDatabaseInfo(const std::string& database_name, DatabaseInfo& out) {
  const auto read = [&](std::string_view reply) -> Outcome<DatabaseInfo> {
    const Description description = TRY(ReadDatabaseInfo(reply));
    const auto [comment, properties] = TRY(freshet::ParseDatabaseDescriptor(description.json));
    return DatabaseInfo{database_name,
                        comment.value_or(""),
                        {properties.begin(), properties.end()},
                        description.created,
                        description.modified};
  };
  return Query(state_, AboutDatabase(ApiKey::kGetDatabaseInfo, database_name), read, out);
}

Result Admin::CreateTable(const TablePath& table_path, const TableDescriptor& descriptor,
                          bool ignore_if_exists) {
  return Guard(state_, [&](Cluster& cluster) -> Done {
    return cluster.Change(freshet::client::CreateTable(table_path, TRY(DescriptorJson(descriptor)),
                                                       ignore_if_exists));
  });
}

Result Admin::DropTable(const TablePath& table_path, bool ignore_if_not_exists) {
  return Change(state_, freshet::client::DropTable(table_path, ignore_if_not_exists));
}

Result Admin::ListTables(const std::string& database_name, std::vector<std::string>& out) {
  return Query(state_, AboutDatabase(ApiKey::kListTables, database_name), ReadNames, out);
}

Result Admin::TableExists(const TablePath& table_path, bool& out) {
  return Query(state_, AboutTable(ApiKey::kTableExists, table_path), ReadExists, out);
}

Result Admin::GetTableInfo(const TablePath& table_path, TableInfo& out) {
  return Guard(state_, [&](Cluster& cluster) -> Done {
    out = TRY(Describe(cluster, table_path));
    return {};
  });
}

Result Admin::GetLatestLakeSnapshot(const TablePath& table_path, LakeSnapshot& out) {
  return Query(state_, AboutTable(ApiKey::kGetLakeSnapshot, table_path), ReadLakeSnapshot, out);
}

Result Admin::CreatePartition(const TablePath& table_path, const Spec& partition_spec,
                              bool ignore_if_exists) {
  return Change(state_, ChangePartition(ApiKey::kCreatePartition, table_path, partition_spec,
                                        ignore_if_exists));
}

Result Admin::DropPartition(const TablePath& table_path, const Spec& partition_spec,
                            bool ignore_if_not_exists) {
  return Change(state_, ChangePartition(ApiKey::kDropPartition, table_path, partition_spec,
                                        ignore_if_not_exists));
}

Result Admin::ListPartitionInfos(const TablePath& table_path, std::vector<PartitionInfo>& out) {
  return ListPartitionInfos(table_path, {}, out);
}

Result Admin::ListPartitionInfos(const TablePath& table_path, const Spec& partition_spec,
                                 std::vector<PartitionInfo>& out) {
  return Query(state_, ListPartitions(table_path, partition_spec), ReadPartitions, out);
}

Result Admin::ListOffsets(const TablePath& table_path, const std::vector<int32_t>& bucket_ids,
                          const OffsetSpec& offset_spec,
                          std::unordered_map<int32_t, int64_t>& out) {
  return Guard(state_, [&](Cluster& cluster) {
    return FindOffsets(cluster, {table_path}, bucket_ids, offset_spec, out);
  });
}

Result Admin::ListPartitionOffsets(const TablePath& table_path, const std::string& partition_name,
                                   const std::vector<int32_t>& bucket_ids,
                                   const OffsetSpec& offset_spec,
                                   std::unordered_map<int32_t, int64_t>& out) {
  return Guard(state_, [&](Cluster& cluster) {
    return FindOffsets(cluster, {table_path, partition_name}, bucket_ids, offset_spec, out);
  });
}

Result Admin::GetServerNodes(std::vector<ServerNode>& out) {
  return Guard(state_, [&](Cluster& cluster) -> Done {
    const Metadata metadata =
        TRY(cluster.Retry([&](Deadline deadline) { return cluster.Describe(nullptr, deadline); }));
    out.clear();
    const auto add = [&](const Metadata::Server& server, const char* type, const char* prefix) {
      out.emplace_back(server.id, server.endpoint.host, server.endpoint.port, type,
                       fmt::format("{}-{}", prefix, server.id));
    };
    if (metadata.coordinator) add(*metadata.coordinator, "CoordinatorServer", "cs");
    for (const Metadata::Server& server : metadata.tablet_servers)
      add(server, "TabletServer", "ts");
    return {};
  });
}

}  // namespace fluss
