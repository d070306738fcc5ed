#include "lake/lake.h"
#include "server/calls.h"
#include "table/log_scan.h"
#include "wire/write_request.h"

namespace freshet::calls {
namespace {

enum class OffsetType : uint8_t { kEarliest, kLatest, kTimestamp };

}  // namespace

Status ListOffsets(const Call& call, const pb::ListOffsetsRequest& request,
                   pb::ListOffsetsResponse& response) {
  if (request.offset_type() < 0 ||
      request.offset_type() > std::to_underlying(OffsetType::kTimestamp)) {
    return Fail(Errc::kUnsupported, "offset type {} is not supported", request.offset_type());
  }
  const auto type = static_cast<OffsetType>(request.offset_type());
  if (type == OffsetType::kTimestamp && !request.has_timestamp()) {
    return Fail(Errc::kInvalidTimestamp, "offsets by timestamp need a timestamp");
  }
  if (std::cmp_greater(request.bucket_ids_size(), kMaxBucketsPerRequest)) return TooManyBuckets();
  const auto find = [&](int32_t index) -> Result<Offset> {
    const auto bucket =
        TRY(FindBucket(call, Operation::kDescribe, request.table_id(), request, index));
    const Timestamp time{Millis(request.timestamp())};
    const Offset found = type == OffsetType::kTimestamp ? TRY(bucket->FindTime(time)) : Offset{};
    const OffsetRange bounds = TRY(bucket->Bounds());
    const Offset earliest = Replay::Earliest(*bucket, bounds.begin);
    if (type != OffsetType::kTimestamp)
      return type == OffsetType::kEarliest ? earliest : bounds.end;
    if (found > bounds.begin || earliest == bounds.begin) return found;
    return call.service->lake.replay().FindTime(*bucket, time, found);
  };
  for (const int32_t index : request.bucket_ids()) {
    auto& answer = *response.add_buckets();
    answer.set_bucket_id(index);
    if (const Result<Offset> offset = find(index)) {
      answer.set_offset(std::to_underlying(*offset));
    } else {
      FailBucket(call, answer, offset.error());
    }
  }
  return {};
}

bool ListOffsetsMayWait(Node& node, std::string_view body) {
  pb::ListOffsetsRequest request;
  if (!ParseBody(request, body) ||
      request.offset_type() != std::to_underlying(OffsetType::kTimestamp))
    return false;
  const auto table = node.catalog().GetTable(TableId{request.table_id()});
  return table && !(*table)->options.tiering.id.empty();
}

Status LimitScan(const Call& call, const pb::LimitScanRequest& request,
                 pb::LimitScanResponse& response) {
  const auto scan = [&]() -> Status {
    const auto bucket =
        TRY(FindBucket(call, Operation::kRead, request.table_id(), request, request.bucket_id()));
    response.set_records(
        TRY(freshet::LimitScan(*bucket, request.limit(), call.service->max_reply_bytes())));
    response.set_is_log_table(!bucket->keyed());
    return {};
  };
  if (const Status status = scan(); !status) FailBucket(call, response, status.error());
  call.node().row_keeper().Trim();
  return {};
}

Status TableStats(const Call& call, const pb::TableStatsRequest& request,
                  pb::TableStatsResponse& response) {
  if (std::cmp_greater(request.buckets_size(), kMaxBucketsPerRequest)) return TooManyBuckets();
  ReadEach(call, request, response,
           [](Bucket& bucket, const auto& /*part*/, auto& answer) -> Status {
             answer.set_row_count(TRY(bucket.CountRows()));
             return {};
           });
  return {};
}

}  // namespace freshet::calls
