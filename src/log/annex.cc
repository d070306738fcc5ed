#include "log/annex.h"

#include <array>

#include "log/checked_record.h"

namespace freshet {

std::string EncodeAnnexRecord(const BatchHeader& batch, const Annotation& annotation) {
  std::string record;
  record.reserve(64 + 4 * annotation.superseded.size() + annotation.keys.size());
  PutChecked(record, [&] {
    Put<Offset>(record, batch.base);
    Put<uint32_t>(record, batch.crc);
    PutVarint(record, annotation.transaction);
    PutVarint(record, annotation.part);
    PutVarint(record, annotation.superseded.size());
    for (const Offset offset : annotation.superseded) PutVarint(record, batch.end() - offset);
    record.append(annotation.keys);
  });
  return record;
}

std::optional<Annotation> DecodeAnnexRecord(const BatchHeader& batch, ByteReader& records) {
  ByteReader in(TakeChecked(records));
  if (in.Get<Offset>() != batch.base || in.Get<uint32_t>() != batch.crc) return std::nullopt;
  Annotation annotation;
  annotation.transaction = static_cast<int64_t>(in.Varint());
  annotation.part = static_cast<int32_t>(in.Varint());
  for (uint64_t count = in.Varint(); count > 0 && in.ok(); --count) {
    annotation.superseded.push_back(batch.end() + -static_cast<int64_t>(in.Varint()));
  }
  if (!in.ok()) return std::nullopt;
  annotation.keys = in.rest();
  return annotation;
}

// 0 if it would end beyond the limit.
Result<uint64_t> AnnexReader::NextSize() {
  if (rest_.begin + kCheckedPrefixSize > rest_.end) return 0;
  std::array<char, kCheckedPrefixSize> prefix{};
  TRY(files_.Read(rest_.file, rest_.begin, prefix));
  const uint64_t size = CheckedSize(prefix.data());
  return rest_.begin + size > rest_.end ? 0 : size;
}

Status AnnexReader::Skip() {
  rest_.begin += TRY(NextSize());
  return {};
}

Result<Annotation> AnnexReader::Next(const BatchHeader& batch) {
  const uint64_t size = TRY(NextSize());
  record_.clear();
  if (size > 0) TRY(files_.Read(rest_.file, rest_.begin, {Extend(record_, size), size}));
  ByteReader in(record_);
  std::optional<Annotation> annotation = DecodeAnnexRecord(batch, in);
  if (!annotation) {
    return Fail(Errc::kDamaged, "{} has no sound record for offset {} at byte {}",
                files_.Path(rest_.file), batch.base, rest_.begin);
  }
  rest_.begin += size;
  return *std::move(annotation);
}

}  // namespace freshet
