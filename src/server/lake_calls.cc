#include <ranges>

#include "catalog/lake_choice.h"
#include "lake/lake.h"
#include "lake/tiering/messages.h"
#include "server/calls.h"

namespace freshet::calls {
namespace {

// A worker reads every tiered table, and tells the server what it may release.
Status Answer(const Call& call, const pb::TierMessage& request, pb::TierMessage& response,
              TierUrgency urgency) {
  TRY(call.Check(Operation::kAll, Resource::Cluster()));
  TierMessage reply = AnswerWorker(call.service->lake.scheduler(), {request.json()}, urgency);
  response.set_json(std::move(reply.json));
  response.set_data(std::move(reply.data));
  return {};
}

}  // namespace

Status GetLakeSnapshot(const Call& call, const pb::GetLakeSnapshotRequest& request,
                       pb::GetLakeSnapshotResponse& response) {
  const auto table =
      TRY(call.node().catalog().GetTable(TRY(CheckedPath(call, Operation::kDescribe, request))));
  const TieringRecord record = call.service->lake.records().Of(*table);
  const DepartedPartitions departed = call.node().catalog().DepartedOf(table->id);
  if ((record.progress.ends.empty() && departed.expired.empty()) || !ClientsSeeLake(*table))
    return Fail(Errc::kLakeSnapshotMissing,
                "table {} has no lake snapshot that Fluss's connectors can read", table->path);
  // A connector reads every partition that the snapshot has.
  for (const auto& [name, drop] : departed.dropped) {
    if (table->options.tiering.enabled && !record.progress.HasDone(drop.partition.id))
      return Fail(Errc::kBusy, "tiering has yet to remove the dropped partition '{}' of table {}",
                  name, table->path);
  }
  if (request.has_snapshot_id() && request.snapshot_id() != record.snapshot)
    return Fail(Errc::kLakeSnapshotMissing,
                "the offsets of table {} are known only for its newest lake snapshot, {}",
                table->path, record.snapshot);
  response.set_table_id(std::to_underlying(table->id));
  response.set_snapshot_id(record.snapshot);
  for (const auto& [owner, ends] : record.progress.ends) {
    for (const auto& [index, end] : std::views::enumerate(ends)) {
      if (end == Offset{}) continue;
      auto& bucket = *response.add_buckets();
      if (table->partitioned()) bucket.set_partition_id(owner);
      bucket.set_bucket_id(static_cast<int32_t>(index));
      bucket.set_offset(std::to_underlying(end));
    }
  }
  return {};
}

// Fluss's own tiering job is given no table, so one that is left running does no harm.
Status TieringHeartbeat(const Call& /*call*/, const pb::Empty& /*request*/,
                        pb::TieringHeartbeatResponse& response) {
  response.set_coordinator_epoch(0);
  return {};
}

Status TierCall(const Call& call, const pb::TierMessage& request, pb::TierMessage& response) {
  return Answer(call, request, response, TierUrgency::kMayWait);
}
Status TierRenew(const Call& call, const pb::TierMessage& request, pb::TierMessage& response) {
  return Answer(call, request, response, TierUrgency::kAtOnce);
}

}  // namespace freshet::calls
