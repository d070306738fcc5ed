#include <algorithm>

#include "keys/snapshot_files.h"
#include "node/node.h"
#include "server/calls.h"

// The two ways to read all of a primary-key bucket: by downloading a snapshot, and by a scan.
namespace freshet::calls {
namespace {

constexpr size_t kMaxPageBytes = 10 << 20;

enum class Which : uint8_t { kNewest, kAll };

Status Describe(const Call& call, const TableInfo& table,
                const std::optional<PartitionInfo>& partition, Which which,
                pb::SnapshotsResponse& response) {
  if (!table.keyed())
    return Fail(Errc::kNoPrimaryKey, "table {} has no primary key, and so no snapshots",
                table.path);
  if (table.partitioned() && (!partition || partition->table != table.id)) {
    return Fail(Errc::kPartitionMissing,
                "table {} is partitioned, but the request names none of its partitions",
                table.path);
  }
  if (partition && !table.partitioned())
    return Fail(Errc::kNotPartitioned, "table {} is not a partitioned table", table.path);
  response.set_table_id(std::to_underlying(table.id));
  if (partition) response.set_partition_id(std::to_underlying(partition->id));

  const auto partition_id = partition.transform([](const PartitionInfo& info) { return info.id; });
  const std::vector<BucketId> buckets =
      TRY(call.node().catalog().GetOwner(table.id, partition_id)).Buckets();
  for (const auto& [id, all] : TRY(call.node().tables().SnapshotsOf(buckets))) {
    for (const Snapshots::Offer& snapshot :
         std::span(all).last(which == Which::kAll || all.empty() ? all.size() : 1)) {
      auto& entry = *response.add_snapshots();
      entry.set_bucket_id(id.index);
      entry.set_snapshot_id(snapshot.id);
      entry.set_log_offset(std::to_underlying(snapshot.state.end));
    }
    if (!all.empty() || which == Which::kAll) continue;
    // A reader that is offered none takes the changelog for the whole table.
    if (TRY(TRY(call.node().tables().FindBucket(id))->Bounds()).begin > Offset{}) {
      return Fail(Errc::kSnapshotMissing,
                  "bucket {} of {} has lost its snapshots, and its early changelog has expired",
                  id.index, table.path);
    }
    response.add_snapshots()->set_bucket_id(id.index);
  }
  return {};
}

Result<std::string> OpenScan(const Call& call, const pb::ScanKvRequest::Start& start,
                             pb::ScanKvResponse& response) {
  const auto bucket =
      TRY(FindBucket(call, Operation::kRead, start.table_id(), start, start.bucket_id()));
  auto rows = TRY(call.node().Capture(*bucket));
  response.set_log_offset(std::to_underlying(rows->end()));
  return call.node().cursors().Add(bucket->id(), std::move(rows),
                                   start.limit() > 0 ? start.limit() : INT64_MAX);
}

Status Scan(const Call& call, const pb::ScanKvRequest& request, pb::ScanKvResponse& response) {
  Cursors& cursors = call.node().cursors();
  if (request.has_start() == request.has_cursor() ||
      (request.close() ? request.has_start()
                       : request.page_bytes() <= 0 || !request.has_sequence())) {
    return Fail(
        Errc::kInvalidScan,
        "a scan needs a bucket or a scanner id, and then a sequence and a size or else a close");
  }
  response.set_has_more(false);
  if (request.has_cursor()) {
    const Result<TableId> table = cursors.TableOf(request.cursor());
    if (table || !request.close()) TRY(call.Check(Operation::kRead, TRY(table)));
  }
  const std::string name =
      request.has_start() ? TRY(OpenScan(call, request.start(), response)) : request.cursor();
  response.set_cursor(name);
  if (request.close()) {
    cursors.Close(name);
    return {};
  }
  Cursors::Page page = TRY(cursors.Read(name, request.sequence(),
                                        std::min<size_t>(request.page_bytes(), kMaxPageBytes)));
  response.set_records(std::move(page.values));
  response.set_has_more(page.more);
  return {};
}

}  // namespace

Status LatestSnapshots(const Call& call, const pb::LatestSnapshotsRequest& request,
                       pb::SnapshotsResponse& response) {
  const Catalog& catalog = call.node().catalog();
  const auto table = TRY(catalog.GetTable(TRY(CheckedPath(call, Operation::kDescribe, request))));
  std::optional<PartitionInfo> partition;
  if (request.has_partition()) {
    partition = table->partitioned() ? TRY(catalog.GetPartition(table->path, request.partition()))
                                     : PartitionInfo();
  }
  return Describe(call, *table, partition, Which::kNewest, response);
}

Status ListSnapshots(const Call& call, const pb::OwnerRequest& request,
                     pb::SnapshotsResponse& response) {
  const Catalog& catalog = call.node().catalog();
  TRY(call.Check(Operation::kDescribe, TableId{request.table_id()}));
  std::optional<PartitionInfo> partition;
  if (const auto id = PartitionOf(request)) partition = TRY(catalog.GetPartition(*id));
  return Describe(call, *TRY(catalog.GetTable(TableId{request.table_id()})), partition, Which::kAll,
                  response);
}

Status SnapshotFiles(const Call& call, const pb::SnapshotFilesRequest& request,
                     pb::SnapshotFilesResponse& response) {
  const BucketId id = call.node().catalog().InCurrentGeneration(
      {TableId{request.table_id()}, PartitionOf(request), request.bucket_id()});
  // The paths lead to the rows themselves.
  TRY(call.Check(Operation::kRead, id.table));
  TRY(call.node().buckets().CheckExists(id));
  const Snapshots::Offers all = TRY(call.node().tables().SnapshotsOf({&id, 1})).at(id);
  const auto snapshot = std::ranges::find(all, request.snapshot_id(), &Snapshots::Offer::id);
  if (snapshot == all.end()) {
    return Fail(Errc::kSnapshotMissing, "bucket {} has no snapshot {}", id.index,
                request.snapshot_id());
  }
  response.set_log_offset(std::to_underlying(snapshot->state.end));
  for (const std::string& name : SnapshotFileNames(snapshot->state.rows)) {
    auto& file = *response.add_files();
    file.set_path(fmt::format("file:{}/{}", snapshot->folder, name));
    file.set_name(name);
  }
  return {};
}

// No part of a log is ever in remote storage.
Status ListRemoteLogs(const Call& call, const pb::OwnerRequest& request, pb::Empty& /*response*/) {
  TRY(call.Check(Operation::kDescribe, TableId{request.table_id()}));
  TRY(call.node().catalog().GetTable(TableId{request.table_id()}));
  return {};
}

Status ScanKv(const Call& call, const pb::ScanKvRequest& request, pb::ScanKvResponse& response) {
  if (const Status status = Scan(call, request, response); !status) {
    response.Clear();
    FailBucket(call, response, status.error());
  }
  return {};
}

}  // namespace freshet::calls
