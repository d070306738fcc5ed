#include "log/annex.h"

#include <array>

#include "base/bytes.h"

namespace freshet {
namespace {

constexpr size_t kPrefixSize = 8;  // The size and CRC of the rest.

}  // namespace

std::string EncodeAnnexRecord(const BatchHeader& batch, const Annotation& annotation) {
  std::string record(kPrefixSize, '\0');
  record.reserve(64 + 4 * annotation.superseded.size() + annotation.keys.size());
  Put<Offset>(record, batch.base);
  Put<uint32_t>(record, batch.crc);
  PutVarint(record, annotation.transaction);
  PutVarint(record, annotation.part);
  PutVarint(record, annotation.superseded.size());
  for (const Offset offset : annotation.superseded) PutVarint(record, batch.end() - offset);
  record.append(annotation.keys);
  Store(record.data(), static_cast<uint32_t>(record.size() - kPrefixSize));
  Store(&record[4], Crc32c(std::string_view(record).substr(kPrefixSize)));
  return record;
}

Result<Annotation> AnnexReader::Next(const BatchHeader& batch) {
  const auto damaged = [&] {
    return Fail(Errc::kDamaged, "{} has no sound record for offset {} at byte {}",
                files_.Path(rest_.file), batch.base, rest_.begin);
  };
  if (rest_.begin + kPrefixSize > rest_.end) return damaged();
  std::array<char, kPrefixSize> prefix{};
  TRY(files_.Read(rest_.file, rest_.begin, prefix));
  const auto size = Load<uint32_t>(prefix.data());
  if (rest_.begin + kPrefixSize + size > rest_.end) return damaged();
  record_.clear();
  TRY(files_.Read(rest_.file, rest_.begin + kPrefixSize, {Extend(record_, size), size}));

  ByteReader in(record_);
  if (Crc32c(record_) != Load<uint32_t>(&prefix[4]) || in.Get<Offset>() != batch.base ||
      in.Get<uint32_t>() != batch.crc) {
    return damaged();
  }
  Annotation annotation;
  annotation.transaction = static_cast<int64_t>(in.Varint());
  annotation.part = static_cast<int32_t>(in.Varint());
  for (uint64_t count = in.Varint(); count > 0 && in.ok(); --count) {
    annotation.superseded.push_back(batch.end() + -static_cast<int64_t>(in.Varint()));
  }
  if (!in.ok()) return damaged();
  annotation.keys = in.rest();
  rest_.begin += kPrefixSize + size;
  return annotation;
}

}  // namespace freshet
