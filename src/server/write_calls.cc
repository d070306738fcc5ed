#include "server/calls.h"
#include "wire/write_request.h"

namespace freshet::calls {

Status InitWriter(const Call& call, const pb::InitWriterRequest& /*request*/,
                  pb::InitWriterResponse& response) {
  response.set_writer_id(TRY(call.node().catalog().NewWriterId()));
  return {};
}

Status Write(const Call& call, std::string_view body) {
  const WriteRequest request = TRY(WriteRequest::Parse(call.header.key, body));
  if (request.acks < -1 || request.acks > 1) {
    return Fail(Errc::kInvalidAcks, "acks must be 0, 1 or -1, not {}", request.acks);
  }
  const bool keyed = call.header.key == ApiKey::kPutKv;
  std::vector<std::shared_ptr<Bucket>> buckets;
  std::optional<Result<RowMerger>> merger;
  const auto write = [&](const WriteRequest::Bucket& part) -> Result<Offset> {
    Bucket& bucket = *buckets.emplace_back(TRY(call.node().buckets().Find(
        {request.table, part.partition, part.index}, part.routing_bucket_count)));
    if (!keyed) return TRY(bucket.Append(part.records)).begin;
    if (!merger) merger = RowMerger::Make(*bucket.table().info, request.target_columns);
    if (!*merger) return std::unexpected(merger->error());
    const Result<OffsetRange> offsets = bucket.Put(part.records, **merger);
    call.node().ManageRows();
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

  // Whatever `acks` says, the reply waits for the commit.
  call.node().committer().AfterCommit(
      std::move(buckets), [call, response = std::move(response)](const Status& committed) mutable {
        for (auto& answer : *response.mutable_buckets()) {
          if (committed || answer.has_error_code()) continue;
          answer.clear_offset();
          FailBucket(call, answer, committed.error());
        }
        call.session->Post(
            [call, reply = Reply(response)]() mutable { call.Answer(std::move(reply)); });
      });
  return {};
}

}  // namespace freshet::calls
