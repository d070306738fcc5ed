#include "messages.h"

// The generated functions share no names, so the fields that many messages have need macros.
#define SET_BUCKET(message, part, id)           \
  PB(message, set_bucket_id)(part, (id).index); \
  if ((id).partition) PB(message, set_partition_id)(part, std::to_underlying(*(id).partition))
#define PARTITION_OF(message, part)                                  \
  (PB(message, has_partition_id)(part)                               \
       ? std::optional(PartitionId{PB(message, partition_id)(part)}) \
       : std::nullopt)
#define FAULT_OF(message, part) \
  FaultOf(PB(message, error_code)(part), PB(message, error_message)(part))

namespace freshet::client {
namespace {

constexpr int32_t kNotAFollower = -1;

std::optional<Fault> FaultOf(int32_t code, upb_StringView message) {
  if (code == ErrorCode::NONE) return std::nullopt;
  return Fault(code, message.size == 0 ? fmt::format("the server gave error {}", code)
                                       : std::string(Text(message)));
}

void SetRecords(freshet_pb_BucketRecords* message, const WritePart& part) {
  SET_BUCKET(BucketRecords, message, part.bucket);
  PB(BucketRecords, set_records)(message, Text(part.records));
}

}  // namespace

Request InitWriter(const Path& table) {
  const Arena arena;
  auto* request = PB(InitWriterRequest, new)(arena);
  SetPath(PB(InitWriterRequest, add_tables)(request, arena), table);
  return arena.Finish(ApiKey::kInitWriter, PB(InitWriterRequest, serialize), request);
}

Outcome<int64_t> ReadWriterId(std::string_view reply) {
  const Arena arena;
  return PB(InitWriterResponse,
            writer_id)(TRY(arena.Parse(PB(InitWriterResponse, parse_ex), reply)));
}

Request Write(const WriteOptions& options, std::span<const WritePart> parts) {
  const Arena arena;
  const int64_t table = std::to_underlying(parts.front().bucket.table);
  if (!options.keyed) {
    auto* request = PB(ProduceLogRequest, new)(arena);
    PB(ProduceLogRequest, set_table_id)(request, table);
    PB(ProduceLogRequest, set_acks)(request, options.acks);
    PB(ProduceLogRequest, set_timeout_ms)(request, options.timeout_ms);
    for (const WritePart& part : parts) {
      SetRecords(PB(ProduceLogRequest, add_buckets)(request, arena), part);
    }
    return arena.Finish(ApiKey::kProduceLog, PB(ProduceLogRequest, serialize), request);
  }
  auto* request = PB(PutKvRequest, new)(arena);
  PB(PutKvRequest, set_table_id)(request, table);
  PB(PutKvRequest, set_acks)(request, options.acks);
  PB(PutKvRequest, set_timeout_ms)(request, options.timeout_ms);
  for (const int32_t target : options.targets) {
    PB(PutKvRequest, add_target_columns)(request, target, arena);
  }
  for (const WritePart& part : parts)
    SetRecords(PB(PutKvRequest, add_buckets)(request, arena), part);
  return arena.Finish(ApiKey::kPutKv, PB(PutKvRequest, serialize), request);
}

Outcome<std::vector<Answer>> ReadWrite(std::string_view reply) {
  const Arena arena;
  std::vector<Answer> answers;
  for (const auto* part :
       Each(PB(WriteResponse, buckets), TRY(arena.Parse(PB(WriteResponse, parse_ex), reply)))) {
    answers.push_back({.partition = PARTITION_OF(WriteResponse_Bucket, part),
                       .bucket = PB(WriteResponse_Bucket, bucket_id)(part),
                       .fault = FAULT_OF(WriteResponse_Bucket, part),
                       .pressure = PB(WriteResponse_Bucket, pressure)(part)});
  }
  return answers;
}

Request Fetch(const FetchOptions& options, std::span<const FetchPart> parts) {
  const Arena arena;
  auto* request = PB(FetchLogRequest, new)(arena);
  PB(FetchLogRequest, set_follower_id)(request, kNotAFollower);
  PB(FetchLogRequest, set_max_bytes)(request, options.max_bytes);
  PB(FetchLogRequest, set_min_bytes)(request, options.min_bytes);
  PB(FetchLogRequest, set_max_wait_ms)(request, options.max_wait_ms);
  auto* table = PB(FetchLogRequest, add_tables)(request, arena);
  PB(FetchLogRequest_Table, set_table_id)(table, std::to_underlying(parts.front().bucket.table));
  PB(FetchLogRequest_Table, set_project)(table, !options.columns.empty());
  for (const int32_t column : options.columns) {
    PB(FetchLogRequest_Table, add_columns)(table, column, arena);
  }
  for (const FetchPart& part : parts) {
    auto* bucket = PB(FetchLogRequest_Table, add_buckets)(table, arena);
    SET_BUCKET(FetchLogRequest_Bucket, bucket, part.bucket);
    PB(FetchLogRequest_Bucket, set_offset)(bucket, part.offset);
    PB(FetchLogRequest_Bucket, set_max_bytes)(bucket, options.max_bucket_bytes);
  }
  return arena.Finish(ApiKey::kFetchLog, PB(FetchLogRequest, serialize), request);
}

Outcome<std::vector<Answer>> ReadFetch(std::string_view reply) {
  const Arena arena;
  std::vector<Answer> answers;
  for (const auto* table : Each(PB(FetchLogResponse, tables),
                                TRY(arena.Parse(PB(FetchLogResponse, parse_ex), reply)))) {
    for (const auto* part : Each(PB(FetchLogResponse_Table, buckets), table)) {
      answers.push_back({.partition = PARTITION_OF(FetchLogResponse_Bucket, part),
                         .bucket = PB(FetchLogResponse_Bucket, bucket_id)(part),
                         .fault = FAULT_OF(FetchLogResponse_Bucket, part),
                         .records = Text(PB(FetchLogResponse_Bucket, records)(part))});
      if (PB(FetchLogResponse_Bucket, has_remote_log)(part)) {
        answers.back().fault = Refused(
                                   "the server has moved this offset to remote storage, which this "
                                   "client does not read")
                                   .error();
      }
    }
  }
  return answers;
}

Request ListOffsets(const BucketId& owner, std::span<const int32_t> buckets,
                    const fluss::OffsetSpec& spec) {
  const Arena arena;
  auto* request = PB(ListOffsetsRequest, new)(arena);
  PB(ListOffsetsRequest, set_follower_id)(request, kNotAFollower);
  PB(ListOffsetsRequest, set_offset_type)(request, std::to_underlying(spec.type));
  PB(ListOffsetsRequest, set_table_id)(request, std::to_underlying(owner.table));
  if (owner.partition) {
    PB(ListOffsetsRequest, set_partition_id)(request, std::to_underlying(*owner.partition));
  }
  if (spec.type == fluss::OffsetType::Timestamp) {
    PB(ListOffsetsRequest, set_timestamp)(request, spec.timestamp);
  }
  for (const int32_t bucket : buckets)
    PB(ListOffsetsRequest, add_bucket_ids)(request, bucket, arena);
  return arena.Finish(ApiKey::kListOffsets, PB(ListOffsetsRequest, serialize), request);
}

Outcome<std::vector<Answer>> ReadOffsets(std::string_view reply) {
  const Arena arena;
  std::vector<Answer> answers;
  for (const auto* part : Each(PB(ListOffsetsResponse, buckets),
                               TRY(arena.Parse(PB(ListOffsetsResponse, parse_ex), reply)))) {
    answers.push_back({.bucket = PB(ListOffsetsResponse_Bucket, bucket_id)(part),
                       .fault = FAULT_OF(ListOffsetsResponse_Bucket, part),
                       .offset = PB(ListOffsetsResponse_Bucket, offset)(part)});
  }
  return answers;
}

// The request for a prefix has the same fields.
Request Lookup(ApiKey key, const BucketId& bucket, std::string_view bytes) {
  const Arena arena;
  auto* request = PB(LookupRequest, new)(arena);
  PB(LookupRequest, set_table_id)(request, std::to_underlying(bucket.table));
  auto* part = PB(LookupRequest, add_buckets)(request, arena);
  SET_BUCKET(LookupRequest_Bucket, part, bucket);
  PB(LookupRequest_Bucket, add_keys)(part, Text(bytes), arena);
  return arena.Finish(key, PB(LookupRequest, serialize), request);
}

// On the wire, a key's value is a list of matches that has one or none.
Outcome<std::vector<std::string_view>> ReadLookup(std::string_view reply) {
  const Arena arena;
  std::vector<std::string_view> values;
  for (const auto* part : Each(PB(PrefixLookupResponse, buckets),
                               TRY(arena.Parse(PB(PrefixLookupResponse, parse_ex), reply)))) {
    if (const auto fault = FAULT_OF(PrefixLookupResponse_Bucket, part))
      return std::unexpected(*fault);
    for (const auto* matches : Each(PB(PrefixLookupResponse_Bucket, matches), part)) {
      for (const upb_StringView value : Each(PB(PrefixLookupResponse_Values, values), matches)) {
        values.push_back(Text(value));
      }
    }
  }
  return values;
}

Request LimitScan(const BucketId& bucket, int32_t limit) {
  const Arena arena;
  auto* request = PB(LimitScanRequest, new)(arena);
  PB(LimitScanRequest, set_table_id)(request, std::to_underlying(bucket.table));
  SET_BUCKET(LimitScanRequest, request, bucket);
  PB(LimitScanRequest, set_limit)(request, limit);
  return arena.Finish(ApiKey::kLimitScan, PB(LimitScanRequest, serialize), request);
}

Outcome<std::string_view> ReadLimitScan(std::string_view reply) {
  const Arena arena;
  const auto* response = TRY(arena.Parse(PB(LimitScanResponse, parse_ex), reply));
  if (const auto fault = FAULT_OF(LimitScanResponse, response)) return std::unexpected(*fault);
  return Text(PB(LimitScanResponse, records)(response));
}

Request ScanKv(const BucketId& bucket, std::string_view cursor, int32_t sequence, int32_t bytes) {
  const Arena arena;
  auto* request = PB(ScanKvRequest, new)(arena);
  PB(ScanKvRequest, set_sequence)(request, sequence);
  PB(ScanKvRequest, set_page_bytes)(request, bytes);
  if (sequence > 0) {
    PB(ScanKvRequest, set_cursor)(request, Text(cursor));
  } else {
    auto* start = PB(ScanKvRequest, mutable_start)(request, arena);
    PB(ScanKvRequest_Start, set_table_id)(start, std::to_underlying(bucket.table));
    SET_BUCKET(ScanKvRequest_Start, start, bucket);
  }
  return arena.Finish(ApiKey::kScanKv, PB(ScanKvRequest, serialize), request);
}

Request CloseScan(std::string_view cursor) {
  const Arena arena;
  auto* request = PB(ScanKvRequest, new)(arena);
  PB(ScanKvRequest, set_cursor)(request, Text(cursor));
  PB(ScanKvRequest, set_close)(request, true);
  return arena.Finish(ApiKey::kScanKv, PB(ScanKvRequest, serialize), request);
}

Outcome<KvPage> ReadKvPage(std::string_view reply) {
  const Arena arena;
  const auto* page = TRY(arena.Parse(PB(ScanKvResponse, parse_ex), reply));
  if (const auto fault = FAULT_OF(ScanKvResponse, page)) return std::unexpected(*fault);
  return KvPage{Text(PB(ScanKvResponse, cursor)(page)), Text(PB(ScanKvResponse, records)(page)),
                PB(ScanKvResponse, log_offset)(page), PB(ScanKvResponse, has_more)(page)};
}

}  // namespace freshet::client
