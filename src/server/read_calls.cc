#include "lake/lake.h"
#include "server/calls.h"
#include "table/log_scan.h"
#include "table/missing_rows.h"
#include "table/receipt.h"
#include "wire/write_request.h"

namespace freshet::calls {
namespace {

enum class OffsetType : uint8_t { kEarliest, kLatest, kTimestamp };

// Counts the values of a reply against its limit.
class ReplyBudget {
 public:
  explicit ReplyBudget(const Call& call) : limit_(call.service->max_reply_bytes()) {}

  Status Spend(std::string_view value) {
    constexpr size_t kOverhead = 32;
    spent_ += value.size() + kOverhead;
    if (spent_ <= limit_) return {};
    return Fail(Errc::kTooLarge, "the rows take more than the {} bytes that a reply may hold",
                limit_);
  }

 private:
  uint64_t limit_;
  uint64_t spent_ = 0;
};

// Gives `read` each bucket of a request, with the part that asks and the part that
// answers.
void ReadEach(const Call& call, const auto& request, auto& response, const auto& read) {
  for (const auto& part : request.buckets()) {
    auto& answer = *response.add_buckets();
    const Status status =
        FindBucket(call, Operation::kRead, request.table_id(), part, part.bucket_id())
            .and_then([&](const auto& bucket) { return read(*bucket, part, answer); });
    if (!status) {
      answer.Clear();
      FailBucket(call, answer, status.error());
    }
    answer.set_bucket_id(part.bucket_id());
    if (part.has_partition_id()) answer.set_partition_id(part.partition_id());
    call.node().row_keeper().Trim();
  }
}

std::vector<std::string_view> KeysOf(const pb::LookupRequest::Bucket& part) {
  return {part.keys().begin(), part.keys().end()};
}

Reply ReadKeys(const Call& call, const pb::LookupRequest& request) {
  auto& response = *google::protobuf::Arena::Create<pb::LookupResponse>(request.GetArena());
  ReplyBudget budget(call);
  ReadEach(call, request, response, [&](Bucket& bucket, const auto& part, auto& answer) {
    return bucket.Lookup(KeysOf(part), [&](std::string_view value) {
      auto& entry = *answer.add_values();
      if (!value.empty()) entry.set_value(value);
      return budget.Spend(value);
    });
  });
  return Reply(response);
}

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

Status Lookup(const Call& call, std::string_view body) {
  auto arena = std::make_unique<google::protobuf::Arena>();
  auto& request = *google::protobuf::Arena::Create<pb::LookupRequest>(arena.get());
  TRY(ParseBody(request, body));
  if (std::cmp_greater(request.buckets_size(), kMaxBucketsPerRequest)) return TooManyBuckets();
  if (!request.insert_if_missing()) {
    call.Answer(ReadKeys(call, request));
    return {};
  }
  Receipt receipt(call.node().storage(), call.node().committer(), Receipt::Acks::kInSyncReplicas);
  Status inserted;
  for (const auto& part : request.buckets()) {
    inserted = inserted.and_then([&]() -> Status {
      TRY(call.Check(Operation::kRead, TableId{request.table_id()}));
      const auto bucket =
          TRY(FindBucket(call, Operation::kWrite, request.table_id(), part, part.bucket_id()));
      TRY(receipt.Write(bucket, [&](Bucket& to) {
        return InsertMissingRows(call.node().catalog(), to, KeysOf(part));
      }));
      return {};
    });
  }
  std::move(receipt).Then([call, inserted, &request,
                           arena = std::move(arena)](std::span<const Status> outcomes) mutable {
    for (const Status& outcome : outcomes) inserted = inserted ? outcome : inserted;
    call.session->Defer([call, status = inserted, &request, arena = std::move(arena)] {
      call.Answer(status ? ReadKeys(call, request) : Reply(status.error()));
    });
  });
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

Status PrefixLookup(const Call& call, const pb::PrefixLookupRequest& request,
                    pb::PrefixLookupResponse& response) {
  if (std::cmp_greater(request.buckets_size(), kMaxBucketsPerRequest)) return TooManyBuckets();
  ReplyBudget budget(call);
  ReadEach(call, request, response, [&](Bucket& bucket, const auto& part, auto& answer) -> Status {
    for (const std::string& prefix : part.keys()) {
      auto& matches = *answer.add_matches();
      Status fits = budget.Spend({});
      TRY(bucket.Scan(prefix, [&](std::string_view /*key*/, std::string_view value) {
        matches.add_values(value);
        fits = budget.Spend(value);
        return fits.has_value();
      }));
      TRY(fits);
    }
    return {};
  });
  return {};
}

}  // namespace freshet::calls
