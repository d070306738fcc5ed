#include "format/kv_batch.h"

namespace freshet {
namespace {

// Where the fields of a KV batch's header are.
constexpr size_t kCrcAt = 5;
constexpr size_t kSchemaAt = 9;
constexpr size_t kWriterAt = 12;
constexpr size_t kSequenceAt = 20;
constexpr size_t kCountAt = 24;
constexpr size_t kRecordsAt = 28;

}  // namespace

Result<KvBatchReader> KvBatchReader::Open(std::string_view batch) {
  ByteReader in(batch);
  const size_t size = sizeof(uint32_t) + in.Get<uint32_t>();
  const auto version = in.Get<uint8_t>();
  const auto crc = in.Get<uint32_t>();
  const std::string_view covered = in.rest();
  KvBatchReader reader;
  reader.schema_id = in.Get<SchemaId>();
  in.Get<uint8_t>();  // Attributes, of which there are none.
  reader.from.writer = in.Get<int64_t>();
  reader.from.sequence = in.Get<int32_t>();
  const uint32_t count = reader.count = in.Get<uint32_t>();
  if (!in.ok() || size != batch.size()) {
    return Fail(Errc::kMalformed, "the {} bytes sent are not one whole KV batch", batch.size());
  }
  if (version != 0)
    return Fail(Errc::kMalformed, "the KV batch has the unknown version {}", version);
  if (const uint32_t actual = Crc32c(covered); actual != crc) {
    return Fail(Errc::kChecksumMismatch, "the KV batch's CRC is {:08x}, but its bytes give {:08x}",
                crc, actual);
  }

  reader.records_ = in;
  for (uint32_t i = 0; i < count; ++i) {
    ByteReader record(in.Take(in.Get<uint32_t>()));
    const size_t key_size = record.Sized().size();
    if (!record.ok()) return Fail(Errc::kMalformed, "KV record {} reaches outside the batch", i);
    if (key_size > kMaxKeySize) {
      return Fail(Errc::kTooLarge, "a key has {} bytes; the limit is {}", key_size, kMaxKeySize);
    }
  }
  if (!in.done())
    return Fail(Errc::kMalformed, "the KV batch holds more than its {} records", count);
  return reader;
}

KvRecord KvBatchReader::Next() {
  ByteReader record(records_.Take(records_.Get<uint32_t>()));
  const std::string_view key = record.Sized();
  return {key, record.rest()};
}

KvBatchBuilder::KvBatchBuilder(SchemaId schema_id) : batch_(kRecordsAt, '\0') {
  Store(&batch_[kSchemaAt], schema_id);
}

void KvBatchBuilder::Add(const KvRecord& record) {
  const size_t start = batch_.size();
  Put<uint32_t>(batch_, 0);
  PutSized(batch_, record.key);
  batch_.append(record.row);
  Store(&batch_[start], static_cast<uint32_t>(batch_.size() - start - sizeof(uint32_t)));
  ++count_;
}

std::string KvBatchBuilder::Finish(WriterSequence from) && {
  Store(batch_.data(), static_cast<uint32_t>(batch_.size() - sizeof(uint32_t)));
  Store(&batch_[kCountAt], count_);
  Restamp(batch_, from);
  return std::move(batch_);
}

void KvBatchBuilder::Restamp(std::string& batch, WriterSequence from) {
  Store(&batch[kWriterAt], from.writer);
  Store(&batch[kSequenceAt], from.sequence);
  Store(&batch[kCrcAt], Crc32c(std::string_view(batch).substr(kSchemaAt)));
}

Result<std::vector<std::string_view>> SplitValueBatch(std::string_view batch) {
  std::vector<std::string_view> values;
  if (batch.empty()) return values;
  ByteReader in(batch);
  in.Take(sizeof(uint32_t) + 1);  // The length and the version.
  for (auto count = in.Get<uint32_t>(); count > 0 && in.ok(); --count) {
    values.push_back(in.Take(in.Get<uint32_t>()));
  }
  if (in.ok()) return values;
  return Fail(Errc::kMalformed, "a batch of values is cut short");
}

void ValueBatchBuilder::Add(std::string_view value) {
  Put<uint32_t>(batch_, value.size());
  batch_.append(value);
  ++count_;
}

std::string ValueBatchBuilder::Finish() && {
  Store(batch_.data(), static_cast<uint32_t>(batch_.size() - sizeof(uint32_t)));
  Store(&batch_[kHeaderSize - sizeof(count_)], count_);
  return std::move(batch_);
}

}  // namespace freshet
