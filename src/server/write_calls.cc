#include "server/calls.h"
#include "table/receipt.h"
#include "wire/write_request.h"

namespace freshet::calls {

Status InitWriter(const Call& call, const pb::InitWriterRequest& request,
                  pb::InitWriterResponse& response) {
  Status allowed = call.Check(Operation::kWrite, Resource::Cluster());
  for (const pb::TablePath& path : request.tables()) {
    if (!allowed)
      allowed = call.Check(Operation::kWrite, Resource::Table({path.database(), path.table()}));
  }
  TRY(allowed);
  response.set_writer_id(TRY(call.node().catalog().NewWriterId()));
  return {};
}

bool UpsertsMustWait(Node& node, std::string_view body) {
  if (node.row_keeper().Overloaded()) return true;
  if (!node.local_transactions().AnyFenced()) return false;
  const Result<WriteRequest> request = WriteRequest::Parse(ApiKey::kPutKv, body);
  return request && node.local_transactions().Fenced(request->table);
}

Status Write(const Call& call, std::string_view body) {
  const WriteRequest request = TRY(WriteRequest::Parse(call.header.key, body));
  if (request.acks < -1 || request.acks > 1) {
    return Fail(Errc::kInvalidAcks, "acks must be 0, 1 or -1, not {}", request.acks);
  }
  if (request.merge_mode < 0 || request.merge_mode > static_cast<int32_t>(MergeMode::kOverwrite)) {
    return Fail(Errc::kUnsupported, "the merge mode {} is not supported", request.merge_mode);
  }
  const Status allowed = call.Check(Operation::kWrite, request.table);
  const bool keyed = call.header.key == ApiKey::kPutKv;
  Node& node = call.node();
  // Even with no acks the reply waits for the leader's disk.
  Receipt receipt(node.storage(), node.committer(),
                  request.acks < 0 ? Receipt::Acks::kInSyncReplicas : Receipt::Acks::kLeader);
  const auto write = [&](const WriteRequest::Bucket& part) -> Result<Offset> {
    TRY(allowed);
    const Result<OffsetRange> offsets = receipt.Write(
        TRY(node.buckets().Find({request.table, part.partition, part.index},
                                part.routing_bucket_count)),
        [&](Bucket& bucket) {
          return keyed ? bucket.Put(part.records, {request.target_columns,
                                                   static_cast<MergeMode>(request.merge_mode)})
                       : bucket.Append(part.records);
        });
    if (!keyed) return TRY(offsets).begin;
    node.row_keeper().Trim();
    return TRY(offsets).end;
  };

  pb::WriteResponse response;
  for (const WriteRequest::Bucket& part : request.buckets) {
    auto& answer = *response.add_buckets();
    answer.set_bucket_id(part.index);
    if (part.partition) answer.set_partition_id(std::to_underlying(*part.partition));
    if (Result<Offset> offset = write(part)) {
      answer.set_offset(std::to_underlying(*offset));
    } else {
      // The partition may have been made again. This code has a writer look it up by name.
      if (offset.error().code == Errc::kPartitionMissing)
        offset.error().code = Errc::kBucketMissing;
      FailBucket(call, answer, offset.error());
    }
  }

  std::move(receipt).Then(
      [call, response = std::move(response)](std::span<const Status> outcomes) mutable {
        auto next = outcomes.begin();
        for (auto& answer : *response.mutable_buckets()) {
          if (answer.has_error_code()) continue;
          if (const Status& outcome = *next++; !outcome) {
            answer.clear_offset();
            FailBucket(call, answer, outcome.error());
          }
        }
        call.session->Post(
            [call, reply = Reply(response)]() mutable { call.Answer(std::move(reply)); });
      });
  return {};
}

}  // namespace freshet::calls
