#include "server/apis.h"

#include <google/protobuf/arena.h>

#include <algorithm>
#include <array>

#include "server/calls.h"

namespace freshet {
namespace {

template <typename Request, typename Response>
Result<Reply> Invoke(Status (*handler)(const Call&, const Request&, Response&), const Call& call,
                     std::string_view body) {
  google::protobuf::Arena arena;
  auto& request = *google::protobuf::Arena::Create<Request>(&arena);
  auto& response = *google::protobuf::Arena::Create<Response>(&arena);
  TRY(ParseBody(request, body));
  TRY(handler(call, request, response));
  return Reply(response);
}

template <auto kHandler>
Status Inline(const Call& call, std::string_view body) {
  call.Answer(TRY(Invoke(kHandler, call, body)));
  return {};
}

// For calls that may wait for a lake, another node or a scan.
template <auto kHandler, auto kRun = &Session::RunBlocking>
Status Blocking(const Call& call, std::string_view body) {
  call.AnswerBlocking([call, body = std::string(body)] { return Invoke(kHandler, call, body); },
                      kRun);
  return {};
}

// For calls that wait only for the meta store.
template <auto kHandler>
Status OnMetadata(const Call& call, std::string_view body) {
  return Blocking<kHandler, &Session::RunOnMetadata>(call, body);
}

Status ListOffsets(const Call& call, std::string_view body) {
  return (calls::ListOffsetsMayWait(call.node(), body) ? Blocking<calls::ListOffsets>
                                                       : Inline<calls::ListOffsets>)(call, body);
}

using enum ApiKey;

// PUT_KV 3 and PRODUCE_LOG 1 are for writes to partitions that live only in a lake.
constexpr auto kApis = std::to_array<Api>({
    {kProduceLog, "produce_log", 0, calls::Write},
    {kFetchLog, "fetch_log", 0, calls::FetchLog},
    {kPutKv, "put_kv", 2, calls::Write},
    {kLookup, "lookup", 1, calls::Lookup},
    {kPrefixLookup, "prefix_lookup", 1, calls::PrefixLookup},
    {kLimitScan, "limit_scan", 0, Inline<calls::LimitScan>},
    {kListOffsets, "list_offsets", 0, ListOffsets},
    {kInitWriter, "init_writer", 0, OnMetadata<calls::InitWriter>},
    {kApiVersions, "api_versions", 0, Inline<calls::ApiVersions>},
    {kAuthenticate, "authenticate", 0, calls::Authenticate},
    {kGetSecurityToken, "get_filesystem_security_token", 0, Inline<calls::GetSecurityToken>},
    {kGetMetadata, "get_metadata", 0, Inline<calls::GetMetadata>},
    {kCreateDatabase, "create_database", 0, OnMetadata<calls::CreateDatabase>},
    {kDropDatabase, "drop_database", 0, OnMetadata<calls::DropDatabase>},
    {kListDatabases, "list_databases", 0, Inline<calls::ListDatabases>},
    {kDatabaseExists, "database_exists", 0, Inline<calls::DatabaseExists>},
    {kGetDatabaseInfo, "get_database_info", 0, Inline<calls::GetDatabaseInfo>},
    {kCreateTable, "create_table", 0, Blocking<calls::CreateTable>},
    {kDropTable, "drop_table", 0, OnMetadata<calls::DropTable>},
    {kListTables, "list_tables", 0, Inline<calls::ListTables>},
    {kTableExists, "table_exists", 0, Inline<calls::TableExists>},
    {kGetTableInfo, "get_table_info", 0, Inline<calls::GetTableInfo>},
    {kGetTableSchema, "get_table_schema", 0, Inline<calls::GetTableSchema>},
    {kGetLakeSnapshot, "get_lake_snapshot", 0, Inline<calls::GetLakeSnapshot>},
    {kCreatePartition, "create_partition", 0, Blocking<calls::CreatePartition>},
    {kDropPartition, "drop_partition", 0, Blocking<calls::DropPartition>},
    {kListPartitions, "list_partition_infos", 0, Inline<calls::ListPartitions>},
    {kScanKv, "scan_kv", 0, Blocking<calls::ScanKv>},
    {kTableStats, "get_table_stats", 0, Inline<calls::TableStats>},
    {kLatestSnapshots, "get_latest_kv_snapshots", 0, Blocking<calls::LatestSnapshots>},
    {kSnapshotFiles, "get_kv_snapshot_metadata", 0, Blocking<calls::SnapshotFiles>},
    {kListSnapshots, "list_kv_snapshots", 0, Blocking<calls::ListSnapshots>},
    {kListRemoteLogs, "list_remote_log_manifests", 0, Inline<calls::ListRemoteLogs>},
    {kAcquireLease, "acquire_kv_snapshot_lease", 0, Blocking<calls::AcquireLease>},
    {kReleaseLease, "release_kv_snapshot_lease", 0, OnMetadata<calls::ReleaseLease>},
    {kDropLease, "drop_kv_snapshot_lease", 0, OnMetadata<calls::DropLease>},
    {kRegisterProducer, "register_producer_offsets", 0, OnMetadata<calls::RegisterProducer>},
    {kGetProducer, "get_producer_offsets", 0, OnMetadata<calls::GetProducer>},
    {kDeleteProducer, "delete_producer_offsets", 0, OnMetadata<calls::DeleteProducer>},
    {kAlterDatabase, "alter_database", 0, OnMetadata<calls::AlterDatabase>},
    {kAlterTable, "alter_table", 0, Blocking<calls::AlterTable>},
    {kAlterSettings, "alter_cluster_configs", 0, OnMetadata<calls::AlterSettings>},
    {kDescribeSettings, "describe_cluster_configs", 0, Inline<calls::DescribeSettings>},
    {kHealth, "get_cluster_health", 0, Inline<calls::Health>},
    {kAddServerTag, "add_server_tag", 0, Blocking<calls::AddServerTag>},
    {kRemoveServerTag, "remove_server_tag", 0, Blocking<calls::RemoveServerTag>},
    {kRebalance, "rebalance", 0, Blocking<calls::StartRebalance>},
    {kRebalanceProgress, "list_rebalance_progress", 0, Inline<calls::RebalanceProgress>},
    {kCancelRebalance, "cancel_rebalance", 0, Blocking<calls::CancelRebalance>},
    {kCreateAcls, "create_acls", 0, OnMetadata<calls::CreateAcls>},
    {kListAcls, "list_acls", 0, Inline<calls::ListAcls>},
    {kDropAcls, "drop_acls", 0, OnMetadata<calls::DropAcls>},
    {kTieringHeartbeat, "lake_tiering_heartbeat", 0, Inline<calls::TieringHeartbeat>},
    {kTierCall, "tier_call", 0, Blocking<calls::TierCall>},
    {kTierRenew, "tier_renew", 0, Inline<calls::TierRenew>},
});

Status Admit(const Call& call, const Api& api) {
  if (call.header.version < 0 || call.header.version > api.max_version) {
    return Fail(Errc::kUnsupported, "{} has versions 0 to {}, not {}", api.name, api.max_version,
                call.header.version);
  }
  if (call.session->authenticated || api.key == kApiVersions || api.key == kAuthenticate) return {};
  return Fail(Errc::kUnauthenticated, "this listener needs SASL/PLAIN authentication first");
}

}  // namespace

std::span<const Api> Apis() { return kApis; }

Service::Service(Node& node, Lake& lake, cluster::Cluster* cluster)
    : node(node),
      lake(lake),
      cluster(cluster),
      requests(node.storage().budget.network() / 2),
      replies(node.storage().budget.network() / 2),
      logins(node.storage().live) {
  for (const Api& api : kApis) counts.try_emplace(api.key);
}

void Dispatch(const Call& call, std::string_view body) {
  const auto* const api = std::ranges::find(kApis, call.header.key, &Api::key);
  if (api == kApis.end()) {
    call.session->Send(call.header.id, Reply(Fail(Errc::kUnsupported, "API key {} is not supported",
                                                  std::to_underlying(call.header.key))
                                                 .error()));
    return;
  }
  ++call.service->counts.at(api->key).requests;
  const Status status = Admit(call, *api).and_then([&] { return api->handle(call, body); });
  if (!status) call.Answer(Reply(status.error()));
}

}  // namespace freshet
