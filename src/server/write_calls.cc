#include <ranges>

#include "server/calls.h"
#include "table/receipt.h"
#include "transaction/forwarding.h"
#include "wire/write_request.h"

namespace freshet::calls {
namespace {

// A request of appends or upserts, from its first write to its reply.
class PendingWrite {
 public:
  PendingWrite(Call call, const WriteRequest& request)
      : call_(std::move(call)),
        target_columns_(request.target_columns),
        merge_(static_cast<MergeMode>(request.merge_mode)),
        // Even with no acks the reply waits for the leader's disk.
        receipt_(call_.node().storage(), call_.node().committer(),
                 request.acks < 0 ? Receipt::Acks::kInSyncReplicas : Receipt::Acks::kLeader),
        misrouted_charge_(call_.service->requests) {}

  // Writes one bucket's batch, or keeps it for Forward() if it has other buckets' keys.
  void Add(TableId table, const WriteRequest::Bucket& part, const Status& allowed) {
    auto& answer = *response_.add_buckets();
    answer.set_bucket_id(part.index);
    if (part.partition) answer.set_partition_id(std::to_underlying(*part.partition));
    const Status added = allowed.and_then([&]() -> Status {
      auto bucket = TRY(call_.node().buckets().Find({table, part.partition, part.index},
                                                    part.routing_bucket_count));
      return call_.header.key == ApiKey::kPutKv ? Upsert(std::move(bucket), part.records, answer)
                                                : Append(std::move(bucket), part.records, answer);
    });
    if (!added) Refuse(answer, added.error());
  }

  [[nodiscard]] bool has_misrouted() const { return !misrouted_.empty(); }

  void Forward() {
    const auto outcomes = ForwardWrites(call_.node().storage(), call_.node().transactions(),
                                        misrouted_, {target_columns_, merge_});
    for (const auto& [answer, outcome] : std::views::zip(forwarded_, outcomes)) {
      if (outcome) {
        answer->set_offset(std::to_underlying(*outcome));
      } else {
        Refuse(*answer, outcome.error());
      }
    }
  }

  // Replies once the writes may be acknowledged.
  static void Finish(std::unique_ptr<PendingWrite> write) {
    Receipt receipt = std::move(write->receipt_);
    std::move(receipt).Then([write = std::move(write)](std::span<const Status> outcomes) {
      for (const auto& [answer, outcome] : std::views::zip(write->written_, outcomes)) {
        if (!outcome) write->Refuse(*answer, outcome.error());
      }
      write->call_.session->Post([call = write->call_, reply = Reply(write->response_)]() mutable {
        call.Answer(std::move(reply));
      });
    });
  }

 private:
  using Answer = pb::WriteResponse::Bucket;

  Status Append(std::shared_ptr<Bucket> bucket, std::string_view records, Answer& answer) {
    const OffsetRange offsets = TRY(
        receipt_.Write(std::move(bucket), [&](BucketWriter& to) { return to.Append(records); }));
    answer.set_offset(std::to_underlying(offsets.begin));
    written_.push_back(&answer);
    return {};
  }

  Status Upsert(std::shared_ptr<Bucket> bucket, std::string_view records, Answer& answer) {
    const KvBatchReader batch = TRY(KvBatchReader::Open(records));
    if (!locator_ && bucket->keyed()) {
      const std::shared_ptr<const TableInfo> table = bucket->table()->info;
      TRY(CheckKeysInPlace(*table));
      locator_ = TRY(KeyLocator::ForKeys(table));
    }
    if (locator_ && !TRY(locator_->CheckBatch(batch, bucket->id()))) {
      misrouted_.emplace_back(std::move(bucket), std::string(records));
      misrouted_charge_.Set(misrouted_charge_.bytes() + std::ssize(records));
      forwarded_.push_back(&answer);
      return {};
    }
    const OffsetRange offsets = TRY(receipt_.Write(std::move(bucket), [&](BucketWriter& to) {
      return to.Put(WriteBatch(batch), {target_columns_, merge_});
    }));
    answer.set_offset(std::to_underlying(offsets.end));
    written_.push_back(&answer);
    call_.node().row_keeper().Trim();
    return {};
  }

  void Refuse(Answer& answer, Error error) const {
    // The partition may have been made again. This code has a writer look it up by name.
    if (error.code == Errc::kPartitionMissing) error.code = Errc::kBucketMissing;
    answer.clear_offset();
    FailBucket(call_, answer, error);
  }

  Call call_;
  std::vector<int32_t> target_columns_;
  MergeMode merge_;
  pb::WriteResponse response_;
  std::optional<KeyLocator> locator_;
  Receipt receipt_;
  std::vector<Answer*> written_;  // In the order of the receipt's outcomes.
  std::vector<MisroutedBatch> misrouted_;
  std::vector<Answer*> forwarded_;  // One for each of those.
  MemoryCharge misrouted_charge_;
};

}  // namespace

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
  if (!node.transactions().AnyFenced()) return false;
  const Result<WriteRequest> request = WriteRequest::Parse(ApiKey::kPutKv, body);
  return request && node.transactions().Fenced(request->table);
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
  auto write = std::make_unique<PendingWrite>(call, request);
  for (const WriteRequest::Bucket& part : request.buckets) write->Add(request.table, part, allowed);
  if (!write->has_misrouted()) {
    PendingWrite::Finish(std::move(write));
    return {};
  }
  // The connection's later requests wait, so a writer's batches keep their order.
  call.session->RunBlocking([write = std::move(write)]() mutable {
    write->Forward();
    PendingWrite::Finish(std::move(write));
  });
  return {};
}

}  // namespace freshet::calls
