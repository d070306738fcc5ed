#include "format/arrow_message.h"

#include <limits>

#include "arrow_message_generated.h"
#include "base/bytes.h"

namespace freshet {
namespace {

constexpr uint32_t kContinuation = 0xffffffff;
constexpr int16_t kMetadataV4 = 3;
constexpr int16_t kMetadataV5 = 4;
constexpr int8_t kLz4Frame = 0;
constexpr int8_t kZstd = 1;

template <typename From, typename To>
void CopyStructs(const flatbuffers::Vector<const From*>* from, std::vector<To>& to) {
  static_assert(sizeof(From) == sizeof(To));
  to.resize(from == nullptr ? 0 : from->size());
  if (!to.empty()) std::memcpy(to.data(), from->Data(), to.size() * sizeof(To));
}

template <typename To, typename From>
auto WriteStructs(flatbuffers::FlatBufferBuilder& builder, const std::vector<From>& from) {
  To* to = nullptr;
  const auto offset = builder.CreateUninitializedVectorOfStructs(from.size(), &to);
  if (!from.empty()) std::memcpy(static_cast<void*>(to), from.data(), from.size() * sizeof(To));
  return offset;
}

Result<Codec> CodecOf(const ipc::BodyCompression* compression) {
  if (compression == nullptr) return Codec::kNone;
  if (compression->method() == 0 && compression->codec() == kLz4Frame) return Codec::kLz4Frame;
  if (compression->method() == 0 && compression->codec() == kZstd) return Codec::kZstd;
  return Fail(Errc::kMalformed, "the Arrow metadata names an unknown compression");
}

}  // namespace

Result<size_t> ArrowMessage::MetadataSize(std::string_view start) {
  ByteReader in(start);
  const auto marker = in.Get<uint32_t>();
  const auto size = in.Get<int32_t>();
  if (!in.ok() || marker != kContinuation || size <= 0 || size % kAlignment != 0) {
    return Fail(Errc::kMalformed, "the records do not start with an Arrow message");
  }
  return kPrefixSize + size;
}

Status ArrowMessage::Parse(std::string_view metadata, size_t available, const ArrowLayout& layout) {
  const std::string_view flatbuffer = metadata.substr(kPrefixSize);
  const size_t most = 4096 + 64 * (layout.nodes.size() + layout.buffer_count);
  if (flatbuffer.size() > most) {
    return Fail(Errc::kMalformed, "{} bytes of Arrow metadata are too many for the table's schema",
                flatbuffer.size());
  }
  // Nothing aligns a message within a batch, and a flatbuffer must be aligned to be read.
  thread_local std::vector<uint64_t> aligned;
  aligned.resize(flatbuffer.size() / sizeof(uint64_t));
  flatbuffer.copy(reinterpret_cast<char*>(aligned.data()), flatbuffer.size());
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(aligned.data()),
                                 flatbuffer.size());
  if (!ipc::VerifyMessageBuffer(verifier)) {
    return Fail(Errc::kMalformed, "the Arrow metadata is not a valid flatbuffer");
  }
  const ipc::Message& message = *ipc::GetMessage(aligned.data());
  const ipc::RecordBatch* batch = message.header_as_RecordBatch();
  if (batch == nullptr || message.version() < kMetadataV4 || message.version() > kMetadataV5) {
    return Fail(Errc::kMalformed, "the Arrow message is not a record batch of version 4 or 5");
  }
  rows = batch->length();
  body_size = message.body_length();
  codec = TRY(CodecOf(batch->compression()));
  CopyStructs(batch->nodes(), nodes);
  CopyStructs(batch->buffers(), buffers);

  if (nodes.size() != layout.nodes.size() || buffers.size() != layout.buffer_count) {
    return Fail(
        Errc::kMalformed,
        "the Arrow batch has {} fields and {} buffers, but the table's schema has {} and {}",
        nodes.size(), buffers.size(), layout.nodes.size(), layout.buffer_count);
  }
  if (body_size < 0 || std::cmp_greater(body_size, available)) {
    return Fail(Errc::kMalformed, "the Arrow body claims {} bytes, but the batch has {} left",
                body_size, available);
  }
  for (const Node& node : nodes) {
    if (node.null_count < 0 || node.null_count > node.length ||
        node.length > std::numeric_limits<int32_t>::max()) {
      return Fail(Errc::kMalformed, "an Arrow field claims {} nulls among {} values",
                  node.null_count, node.length);
    }
  }
  int64_t end = 0;
  for (const Buffer& buffer : buffers) {
    const bool inside = buffer.offset >= 0 && buffer.offset <= body_size && buffer.length >= 0 &&
                        buffer.length <= body_size - buffer.offset;
    if (!inside ||
        (buffer.length > 0 && (buffer.offset < end || buffer.offset % kAlignment != 0))) {
      return Fail(Errc::kMalformed,
                  "an Arrow buffer of {} bytes at {} is outside the body of {} bytes, or misplaced",
                  buffer.length, buffer.offset, body_size);
    }
    if (buffer.length > 0) end = buffer.offset + buffer.length;
  }
  return {};
}

Result<std::string_view> ArrowMessage::ParseWhole(std::string_view message,
                                                  const ArrowLayout& layout) {
  const size_t size = TRY(MetadataSize(message));
  if (size > message.size()) {
    return Fail(Errc::kMalformed, "the Arrow metadata reaches outside the batch");
  }
  TRY(Parse(message.substr(0, size), message.size() - size, layout));
  return message.substr(size, body_size);
}

void ArrowMessage::Write(std::string& out) const {
  thread_local flatbuffers::FlatBufferBuilder builder;
  builder.Clear();
  const auto node_list = WriteStructs<ipc::Node>(builder, nodes);
  const auto buffer_list = WriteStructs<ipc::Buffer>(builder, buffers);
  flatbuffers::Offset<ipc::BodyCompression> compression;
  if (codec != Codec::kNone) {
    compression = ipc::CreateBodyCompression(builder, codec == Codec::kZstd ? kZstd : kLz4Frame);
  }
  const auto batch = ipc::CreateRecordBatch(builder, rows, node_list, buffer_list, compression);
  builder.Finish(
      ipc::CreateMessage(builder, kMetadataV5, ipc::Header_RecordBatch, batch.Union(), body_size));

  const size_t padded = RoundUp(builder.GetSize(), kAlignment);
  Put<uint32_t>(out, kContinuation);
  Put<uint32_t>(out, padded);
  out.append(reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize());
  out.append(padded - builder.GetSize(), '\0');
}

}  // namespace freshet
