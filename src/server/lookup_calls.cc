#include "server/calls.h"
#include "table/missing_rows.h"
#include "table/receipt.h"
#include "transaction/forwarding.h"
#include "wire/write_request.h"

namespace freshet::calls {
namespace {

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

// A request of lookups, which may be answered after its frame is gone.
template <typename Request>
struct PendingLookup {
  google::protobuf::Arena arena;
  Request& request = *google::protobuf::Arena::Create<Request>(&arena);
  // Set if some of its keys are not in the bucket that it names for them.
  std::optional<KeyLocator> misrouted;
};

template <typename Request>
Result<std::unique_ptr<PendingLookup<Request>>> ParseLookup(
    const Call& call, std::string_view body, decltype(KeyLocator::ForKeys) make_locator) {
  auto lookup = std::make_unique<PendingLookup<Request>>();
  const Request& request = lookup->request;
  TRY(ParseBody(lookup->request, body));
  if (std::cmp_greater(request.buckets_size(), kMaxBucketsPerRequest)) return TooManyBuckets();
  // Each bucket's part of the reply says what is wrong with the table or with the client's rights.
  const auto table = call.node().catalog().GetTable(TableId{request.table_id()});
  if (!table || !(*table)->keyed() || !call.Check(Operation::kRead, (*table)->id)) return lookup;
  TRY(CheckKeysInPlace(**table));
  KeyLocator locator = TRY(make_locator(*table));
  for (const auto& part : request.buckets()) {
    const BucketId bucket = call.node().catalog().InCurrentGeneration(
        {(*table)->id, PartitionOf(part), part.bucket_id()});
    if (TRY(locator.AllBelong(part.keys(), bucket))) continue;
    lookup->misrouted = std::move(locator);
    break;
  }
  return lookup;
}

std::vector<std::string_view> KeysOf(const pb::LookupRequest::Bucket& part) {
  return {part.keys().begin(), part.keys().end()};
}

Reply ReadKeys(const Call& call, PendingLookup<pb::LookupRequest>& lookup) {
  auto& response = *google::protobuf::Arena::Create<pb::LookupResponse>(&lookup.arena);
  ReplyBudget budget(call);
  const auto fill = [&](auto& entry, std::string_view value) {
    if (!value.empty()) entry.set_value(value);
    return budget.Spend(value);
  };
  ReadEach(call, lookup.request, response, [&](Bucket& bucket, const auto& part, auto& answer) {
    if (!lookup.misrouted) {
      return bucket.Lookup(
          KeysOf(part), [&](std::string_view value) { return fill(*answer.add_values(), value); });
    }
    while (answer.values_size() < part.keys_size()) answer.add_values();
    return ForwardingReader(call.node().tables(), *lookup.misrouted, bucket)
        .Lookup(KeysOf(part), [&](size_t position, std::string_view value) {
          return fill(*answer.mutable_values(static_cast<int>(position)), value);
        });
  });
  return Reply(response);
}

Reply ReadPrefixes(const Call& call, PendingLookup<pb::PrefixLookupRequest>& lookup) {
  auto& response = *google::protobuf::Arena::Create<pb::PrefixLookupResponse>(&lookup.arena);
  ReplyBudget budget(call);
  const auto read = [&](auto&& reader, const auto& part, auto& answer) -> Status {
    for (const std::string& prefix : part.keys()) {
      auto& matches = *answer.add_matches();
      TRY(budget.Spend({}));
      TRY(reader.LookupPrefix(prefix, [&](std::string_view value) {
        matches.add_values(value);
        return budget.Spend(value);
      }));
    }
    return {};
  };
  ReadEach(call, lookup.request, response, [&](Bucket& bucket, const auto& part, auto& answer) {
    if (!lookup.misrouted) return read(bucket, part, answer);
    return read(ForwardingReader(call.node().tables(), *lookup.misrouted, bucket), part, answer);
  });
  return Reply(response);
}

// Gives `insert` each bucket of the request with its keys, until one fails.
Status InsertEach(const Call& call, const pb::LookupRequest& request, const auto& insert) {
  for (const auto& part : request.buckets()) {
    TRY(call.Check(Operation::kRead, TableId{request.table_id()}));
    TRY(insert(TRY(FindBucket(call, Operation::kWrite, request.table_id(), part, part.bucket_id())),
               KeysOf(part)));
  }
  return {};
}

Result<Reply> ForwardLookup(const Call& call, PendingLookup<pb::LookupRequest>& lookup) {
  if (lookup.request.insert_if_missing()) {
    TRY(InsertEach(call, lookup.request, [&](const auto& bucket, const auto& keys) {
      return ForwardingReader(call.node().tables(), *lookup.misrouted, *bucket)
          .InsertMissing(call.node().storage(), call.node().transactions(), keys);
    }));
  }
  return ReadKeys(call, lookup);
}

void InsertAndRead(const Call& call, std::unique_ptr<PendingLookup<pb::LookupRequest>> lookup) {
  Receipt receipt(call.node().storage(), call.node().committer(), Receipt::Acks::kInSyncReplicas);
  Status inserted =
      InsertEach(call, lookup->request, [&](const auto& bucket, const auto& keys) -> Status {
        TRY(receipt.Write(bucket, [&](BucketWriter&) {
          return InsertMissingRows(call.node().catalog(), *bucket, keys);
        }));
        return {};
      });
  std::move(receipt).Then([call, inserted = std::move(inserted),
                           lookup = std::move(lookup)](std::span<const Status> outcomes) mutable {
    for (const Status& outcome : outcomes) inserted = inserted ? outcome : inserted;
    call.session->Defer([call, status = inserted, lookup = std::move(lookup)] {
      call.Answer(status ? ReadKeys(call, *lookup) : Reply(status.error()));
    });
  });
}

}  // namespace

Status Lookup(const Call& call, std::string_view body) {
  auto lookup = TRY(ParseLookup<pb::LookupRequest>(call, body, KeyLocator::ForKeys));
  if (lookup->misrouted) {
    call.AnswerBlocking(
        [call, lookup = std::move(lookup)] { return ForwardLookup(call, *lookup); });
  } else if (lookup->request.insert_if_missing()) {
    InsertAndRead(call, std::move(lookup));
  } else {
    call.Answer(ReadKeys(call, *lookup));
  }
  return {};
}

Status PrefixLookup(const Call& call, std::string_view body) {
  auto lookup = TRY(ParseLookup<pb::PrefixLookupRequest>(call, body, KeyLocator::ForPrefixes));
  if (lookup->misrouted) {
    call.AnswerBlocking([call, lookup = std::move(lookup)] { return ReadPrefixes(call, *lookup); });
  } else {
    call.Answer(ReadPrefixes(call, *lookup));
  }
  return {};
}

}  // namespace freshet::calls
