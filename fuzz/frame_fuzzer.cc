// Request frames, and the parts of their bodies that Freshet's own code reads.

#include "format/table_descriptor.h"
#include "inputs.h"
#include "testing/matchers.h"
#include "wire/filter.h"
#include "wire/write_request.h"

namespace freshet::fuzz {
namespace {

// Where both accept a request, the protobuf library and our reader must agree on it.
template <typename Message>
void FuzzWrite(ApiKey key, std::string_view body) {
  const Result<WriteRequest> ours = WriteRequest::Parse(key, body);
  Message theirs;
  if (!ours || !theirs.ParsePartialFromString(body) || !theirs.IsInitialized()) return;
  const auto same = [](const WriteRequest::Bucket& a, const pb::BucketRecords& b) {
    return a.index == b.bucket_id() && a.records == b.records();
  };
  Require(ours->table == TableId{theirs.table_id()} && ours->acks == theirs.acks() &&
              std::ranges::equal(ours->buckets, theirs.buckets(), same),
          "a write request means the same to both readers");
}

void FuzzFilters(std::string_view body) {
  pb::FetchLogRequest request;
  if (!request.ParsePartialFromString(body)) return;
  const auto columns = Formats().back().columns();
  std::vector<ColumnStatistics> statistics;
  for (size_t i = 0; i < columns.size(); ++i) {
    const bool number = NumberWidth(columns[i].type) > 0;
    statistics.push_back({i, 0, number ? Value::Number(1) : Value::Bytes("a"),
                          number ? Value::Number(9) : Value::Bytes("z")});
  }
  for (const auto& table : request.tables()) {
    std::ignore = ReadFilter(table.filter(), columns).MayMatch(columns, statistics, 10);
  }
}

void FuzzDescriptor(std::string_view body) {
  pb::CreateTableRequest request;
  if (!request.ParsePartialFromString(body)) return;
  const Result<TableDescriptor> table = ParseTableDescriptor(request.table_json());
  if (!table) return;
  const std::string stored = ToJson(*table);
  Require(ToJson(Must(ParseTableDescriptor(stored))) == stored, "a stored descriptor reads back");
}

void Fuzz(std::string_view frame) {
  if (frame.size() < RequestHeader::kSize) return;
  const Result<RequestHeader> header = RequestHeader::Parse(frame);
  if (!header) return;
  Require(header->frame_size >= RequestHeader::kSize, "a frame holds its header");
  const std::string_view body = frame.substr(0, header->frame_size).substr(RequestHeader::kSize);
  if (header->key == ApiKey::kProduceLog) FuzzWrite<pb::ProduceLogRequest>(header->key, body);
  if (header->key == ApiKey::kPutKv) FuzzWrite<pb::PutKvRequest>(header->key, body);
  if (header->key == ApiKey::kFetchLog) FuzzFilters(body);
  if (header->key == ApiKey::kCreateTable) FuzzDescriptor(body);
}

}  // namespace
}  // namespace freshet::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  freshet::fuzz::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
