#include "format/batch.h"

#include <algorithm>

#include "base/bytes.h"

namespace freshet {
namespace {

// The length field leaves out itself and the base offset.
constexpr size_t kUncounted = 12;
constexpr size_t kCrcPosition = 21;

size_t CrcStart(uint8_t version) { return kCrcPosition + (version == 2 ? 8 : 4); }

}  // namespace

Result<BatchHeader> BatchHeader::Parse(std::string_view start) {
  ByteReader in(start);
  BatchHeader header;
  header.base = Offset{in.Get<int64_t>()};
  header.size = kUncounted + in.Get<uint32_t>();
  header.version = in.Get<uint8_t>();
  if (header.version > 2) {
    return Fail(Errc::kMalformed, "the batch has the unknown version {}", header.version);
  }
  header.timestamp = Timestamp(Millis(in.Get<int64_t>()));
  if (header.version == 2) in.Get<int32_t>();  // The leader epoch.
  header.crc = in.Get<uint32_t>();
  header.schema_id = in.Get<int16_t>();
  header.append_only = (in.Get<uint8_t>() & 1) != 0;
  header.last_offset_delta = in.Get<int32_t>();
  header.from.writer = in.Get<int64_t>();
  header.from.sequence = in.Get<int32_t>();
  header.record_count = in.Get<int32_t>();
  if (header.version >= 1) header.statistics_size = in.Get<uint32_t>();
  if (!in.ok()) return Fail(Errc::kMalformed, "{} bytes are too few for a batch", start.size());
  header.header_size = start.size() - in.rest().size();
  if (header.size < header.records_position() || header.last_offset_delta < 0 ||
      header.record_count < 0) {
    return Fail(Errc::kMalformed, "the batch's header has an impossible length or count");
  }
  return header;
}

Status BatchHeader::CheckCrc(std::string_view batch) const {
  const uint32_t actual = Crc32c(batch.substr(CrcStart(version)));
  if (actual == crc) return {};
  return Fail(Errc::kChecksumMismatch, "the batch's CRC is {:08x}, but its bytes give {:08x}", crc,
              actual);
}

BatchHeader::Stamp BatchHeader::MakeStamp() const {
  Stamp stamp;
  Store(stamp.data(), base);
  Store(&stamp[8], static_cast<uint32_t>(size - kUncounted));
  Store(&stamp[12], version);
  Store<int64_t>(&stamp[13], timestamp.time_since_epoch().count());
  return stamp;
}

void BatchHeader::Write(char* out) const {
  std::ranges::copy(MakeStamp(), out);
  out[12] = 0;
  Store(out + kCrcPosition, crc);
  Store(out + 25, schema_id);
  Store(out + 27, append_only);
  Store(out + 28, last_offset_delta);
  Store(out + 32, from.writer);
  Store(out + 40, from.sequence);
  Store(out + 44, record_count);
}

void BatchHeader::Seal(std::string& batch) {
  size = batch.size();
  Write(batch.data());
  crc = Crc32c(std::string_view(batch).substr(CrcStart(0)));
  Store(&batch[kCrcPosition], crc);
}

}  // namespace freshet
