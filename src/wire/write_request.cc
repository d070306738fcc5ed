#include "wire/write_request.h"

#include "base/bytes.h"

namespace freshet {
namespace {

constexpr size_t kMaxTargetColumns = 100'000;

// A protobuf field's number and wire type.
constexpr uint64_t Number(uint64_t field) { return field << 3; }
constexpr uint64_t Bytes(uint64_t field) { return field << 3 | 2; }

std::unexpected<Error> Unreadable() {
  return Fail(Errc::kMalformed, "the request's body is cut short or lacks a required field");
}

// Calls `visit(tag, number, bytes)` for each field of a message.
Status ForEachField(std::string_view message, const auto& visit) {
  for (ByteReader in(message); !in.done();) {
    const uint64_t tag = in.Varint();
    uint64_t number = 0;
    std::string_view bytes;
    switch (tag & 7) {
      case 0:
        number = in.Varint();
        break;
      case 1:
        in.Take(8);
        break;
      case 2:
        bytes = in.Sized();
        break;
      case 5:
        in.Take(4);
        break;
      default:
        return Unreadable();
    }
    if (!in.ok()) return Unreadable();
    TRY(visit(tag, static_cast<int64_t>(number), bytes));
  }
  return {};
}

Result<WriteRequest::Bucket> ParseBucket(std::string_view message) {
  WriteRequest::Bucket bucket;
  std::optional<int32_t> index;
  std::optional<std::string_view> records;
  TRY(ForEachField(message, [&](uint64_t tag, int64_t number, std::string_view bytes) -> Status {
    if (tag == Number(1)) bucket.partition = PartitionId{number};
    if (tag == Number(2)) index = static_cast<int32_t>(number);
    if (tag == Bytes(3)) records = bytes;
    if (tag == Number(5)) bucket.routing_bucket_count = static_cast<int32_t>(number);
    return {};
  }));
  if (!index || !records) return Unreadable();
  bucket.index = *index;
  bucket.records = *records;
  return bucket;
}

}  // namespace

Result<WriteRequest> WriteRequest::Parse(ApiKey key, std::string_view body) {
  const bool keyed = key == ApiKey::kPutKv;
  WriteRequest request;
  std::optional<int32_t> acks;
  std::optional<TableId> table;
  const auto add_target = [&](uint64_t column) -> Status {
    request.target_columns.push_back(static_cast<int32_t>(column));
    if (request.target_columns.size() <= kMaxTargetColumns) return {};
    return Fail(Errc::kTooLarge, "a request may name {} target columns", kMaxTargetColumns);
  };
  TRY(ForEachField(body, [&](uint64_t tag, int64_t number, std::string_view bytes) -> Status {
    if (tag == Number(1)) acks = static_cast<int32_t>(number);
    if (tag == Number(2)) table = TableId{number};
    if (keyed && tag == Number(6)) request.merge_mode = static_cast<int32_t>(number);
    if (keyed && tag == Number(4)) TRY(add_target(number));
    if (keyed && tag == Bytes(4)) {
      for (ByteReader packed(bytes); !packed.done();) {
        TRY(add_target(packed.Varint()));
        if (!packed.ok()) return Unreadable();
      }
    }
    if (tag == Bytes(keyed ? 5 : 4)) {
      if (request.buckets.size() == kMaxBucketsPerRequest) return TooManyBuckets();
      request.buckets.push_back(TRY(ParseBucket(bytes)));
    }
    return {};
  }));
  if (!acks || !table) return Unreadable();
  request.acks = *acks;
  request.table = *table;
  return request;
}

}  // namespace freshet
