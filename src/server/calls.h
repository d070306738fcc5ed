#pragma once

#include "fluss.pb.h"
#include "server/call.h"

// The handlers of Fluss's calls. Most fill in a response. Those that take the body answer the call
// themselves unless they fail, and the body is valid only until they return.
namespace freshet::calls {

// session_calls.cc
Status ApiVersions(const Call& call, const pb::ApiVersionsRequest& request,
                   pb::ApiVersionsResponse& response);
Status Authenticate(const Call& call, std::string_view body);
Status GetSecurityToken(const Call& call, const pb::Empty& request,
                        pb::SecurityTokenResponse& response);

// metadata_calls.cc
Status GetMetadata(const Call& call, const pb::MetadataRequest& request,
                   pb::MetadataResponse& response);

// cluster_calls.cc
Status Health(const Call& call, const pb::Empty& request, pb::HealthResponse& response);
Status AddServerTag(const Call& call, const pb::ServerTagRequest& request, pb::Empty& response);
Status RemoveServerTag(const Call& call, const pb::ServerTagRequest& request, pb::Empty& response);
Status StartRebalance(const Call& call, const pb::RebalanceRequest& request,
                      pb::RebalanceId& response);
Status RebalanceProgress(const Call& call, const pb::RebalanceId& request,
                         pb::RebalanceProgress& response);
Status CancelRebalance(const Call& call, const pb::RebalanceId& request, pb::Empty& response);

// catalog_calls.cc
Status CreateDatabase(const Call& call, const pb::CreateDatabaseRequest& request,
                      pb::Empty& response);
Status DropDatabase(const Call& call, const pb::DropDatabaseRequest& request, pb::Empty& response);
Status ListDatabases(const Call& call, const pb::ListDatabasesRequest& request,
                     pb::ListDatabasesResponse& response);
Status DatabaseExists(const Call& call, const pb::DatabaseRequest& request,
                      pb::ExistsResponse& response);
Status GetDatabaseInfo(const Call& call, const pb::DatabaseRequest& request,
                       pb::GetDatabaseInfoResponse& response);
Status CreateTable(const Call& call, const pb::CreateTableRequest& request, pb::Empty& response);
Status DropTable(const Call& call, const pb::DropTableRequest& request, pb::Empty& response);
Status ListTables(const Call& call, const pb::DatabaseRequest& request,
                  pb::ListTablesResponse& response);
Status TableExists(const Call& call, const pb::TableRequest& request, pb::ExistsResponse& response);
Status GetTableInfo(const Call& call, const pb::TableRequest& request,
                    pb::GetTableInfoResponse& response);
Status GetTableSchema(const Call& call, const pb::GetTableSchemaRequest& request,
                      pb::GetTableSchemaResponse& response);
Status CreatePartition(const Call& call, const pb::CreatePartitionRequest& request,
                       pb::Empty& response);
Status DropPartition(const Call& call, const pb::DropPartitionRequest& request,
                     pb::Empty& response);
Status ListPartitions(const Call& call, const pb::ListPartitionsRequest& request,
                      pb::ListPartitionsResponse& response);

// lake_calls.cc
Status GetLakeSnapshot(const Call& call, const pb::GetLakeSnapshotRequest& request,
                       pb::GetLakeSnapshotResponse& response);
Status TieringHeartbeat(const Call& call, const pb::Empty& request,
                        pb::TieringHeartbeatResponse& response);
Status TierCall(const Call& call, const pb::TierMessage& request, pb::TierMessage& response);
Status TierRenew(const Call& call, const pb::TierMessage& request, pb::TierMessage& response);

// write_calls.cc
Status InitWriter(const Call& call, const pb::InitWriterRequest& request,
                  pb::InitWriterResponse& response);
// Whether a request of upserts is better left unread for a moment.
bool UpsertsMustWait(Node& node, std::string_view body);
Status Write(const Call& call, std::string_view body);

// fetch_call.cc
Status FetchLog(const Call& call, std::string_view body);

// read_calls.cc
Status ListOffsets(const Call& call, const pb::ListOffsetsRequest& request,
                   pb::ListOffsetsResponse& response);
// Whether that request may have to read the lake.
bool ListOffsetsMayWait(Node& node, std::string_view body);
Status LimitScan(const Call& call, const pb::LimitScanRequest& request,
                 pb::LimitScanResponse& response);
Status TableStats(const Call& call, const pb::TableStatsRequest& request,
                  pb::TableStatsResponse& response);

// lookup_calls.cc
Status Lookup(const Call& call, std::string_view body);
Status PrefixLookup(const Call& call, std::string_view body);

// snapshot_calls.cc
Status LatestSnapshots(const Call& call, const pb::LatestSnapshotsRequest& request,
                       pb::SnapshotsResponse& response);
Status ListSnapshots(const Call& call, const pb::OwnerRequest& request,
                     pb::SnapshotsResponse& response);
Status SnapshotFiles(const Call& call, const pb::SnapshotFilesRequest& request,
                     pb::SnapshotFilesResponse& response);
Status ListRemoteLogs(const Call& call, const pb::OwnerRequest& request, pb::Empty& response);
Status ScanKv(const Call& call, const pb::ScanKvRequest& request, pb::ScanKvResponse& response);

// ledger_calls.cc
Status AcquireLease(const Call& call, const pb::AcquireLeaseRequest& request,
                    pb::AcquireLeaseResponse& response);
Status ReleaseLease(const Call& call, const pb::ReleaseLeaseRequest& request, pb::Empty& response);
Status DropLease(const Call& call, const pb::ReleaseLeaseRequest& request, pb::Empty& response);
Status RegisterProducer(const Call& call, const pb::ProducerRequest& request,
                        pb::RegisterProducerResponse& response);
Status GetProducer(const Call& call, const pb::ProducerRequest& request,
                   pb::ProducerResponse& response);
Status DeleteProducer(const Call& call, const pb::ProducerRequest& request, pb::Empty& response);

// alter_calls.cc
Status AlterDatabase(const Call& call, const pb::AlterDatabaseRequest& request,
                     pb::Empty& response);
Status AlterTable(const Call& call, const pb::AlterTableRequest& request, pb::Empty& response);
Status AlterSettings(const Call& call, const pb::AlterSettingsRequest& request,
                     pb::Empty& response);
Status DescribeSettings(const Call& call, const pb::Empty& request,
                        pb::DescribeSettingsResponse& response);

// acl_calls.cc
Status CreateAcls(const Call& call, const pb::AclList& request, pb::AclResults& response);
Status ListAcls(const Call& call, const pb::AclList& request, pb::AclList& response);
Status DropAcls(const Call& call, const pb::AclList& request, pb::DropAclsResponse& response);

}  // namespace freshet::calls
