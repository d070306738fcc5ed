#include "wire/frame.h"

#include <utility>

#include "base/bytes.h"

namespace freshet {
namespace {

Result<size_t> FrameSize(ByteReader& in, size_t header_size) {
  const int32_t length = std::byteswap(in.Get<int32_t>());
  if (std::cmp_less(length, header_size - kFrameLengthSize)) {
    return Fail(Errc::kMalformed, "a frame cannot have the length {}", length);
  }
  return kFrameLengthSize + length;
}

}  // namespace

Result<RequestHeader> RequestHeader::Parse(std::string_view start) {
  ByteReader in(start);
  RequestHeader header;
  header.frame_size = TRY(FrameSize(in, kSize));
  header.key = static_cast<ApiKey>(std::byteswap(in.Get<int16_t>()));
  header.version = std::byteswap(in.Get<int16_t>());
  header.id = std::byteswap(in.Get<int32_t>());
  return header;
}

void RequestHeader::Write(std::string& out) const {
  PutBigEndian<uint32_t>(out, frame_size - kFrameLengthSize);
  PutBigEndian<int16_t>(out, std::to_underlying(key));
  PutBigEndian<int16_t>(out, version);
  PutBigEndian<int32_t>(out, id);
}

Result<ReplyHeader> ReplyHeader::Parse(std::string_view start) {
  ByteReader in(start);
  ReplyHeader header;
  header.frame_size = TRY(FrameSize(in, kSize));
  header.kind = in.Get<Kind>();
  header.id = std::byteswap(in.Get<int32_t>());
  if (header.kind > Kind::kError) return Fail(Errc::kMalformed, "the reply answers no request");
  return header;
}

void ReplyHeader::Write(char* out) const {
  Store(out, std::byteswap(static_cast<uint32_t>(frame_size - kFrameLengthSize)));
  Store(out + kFrameLengthSize, kind);
  Store(out + kFrameLengthSize + 1, std::byteswap(id));
}

}  // namespace freshet
