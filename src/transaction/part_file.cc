#include "transaction/part_file.h"

#include <array>

#include "catalog/stored_value.h"
#include "log/checked_record.h"

namespace freshet {
namespace {

constexpr uint32_t kPartFileVersion = 2;
constexpr size_t kMaxHeldBytes = 256 << 10;
constexpr size_t kTrailerSize = kCheckedPrefixSize + sizeof(uint32_t);

// A part starts with its target twice, the second time inverted. A reader that skips the part does
// not check its CRC, and must not take a damaged number for another target's.
constexpr size_t kPartPrefixSize = kCheckedPrefixSize + 2 * sizeof(int32_t);

StagedPart DecodePart(std::string_view body) {
  ByteReader in(body);
  StagedPart part{.target = in.Get<int32_t>()};
  in.Get<int32_t>();
  part.number = static_cast<int32_t>(in.Varint());
  part.deletes = in.Sized();
  part.batch = in.rest();
  return part;
}

std::unexpected<Error> DamagedAt(const std::string& path, uint64_t position) {
  return Fail(Errc::kDamaged, "the part at byte {} of {} is damaged", position, path);
}

}  // namespace

Status PartWriter::Add(const StagedPart& part) {
  PutChecked(held_, [&] {
    Put<int32_t>(held_, part.target);
    Put<int32_t>(held_, ~part.target);
    PutVarint(held_, part.number);
    PutSized(held_, part.deletes);
    held_.append(part.batch);
  });
  return held_.size() > kMaxHeldBytes ? Spill() : Status();
}

Status PartWriter::Spill() {
  if (!file_) file_ = TRY(disk_->Open(path_, OpenMode::kCreate));
  TRY(file_->Write(file_bytes_, {held_}));
  file_->StartSync();
  file_bytes_ += held_.size();
  held_.clear();
  return {};
}

Status PartWriter::Finish(const TargetSet& targets) {
  TRY(Spill());
  std::string end;
  PutChecked(end, [&] {
    end += NewValue(kPartFileVersion);
    for (const int32_t target : targets) PutVarint(end, target);
  });
  PutChecked(end, [&, footer_size = end.size()] { Put<uint32_t>(end, footer_size); });
  TRY(file_->Write(file_bytes_, {end}));
  TRY(file_->Sync());
  return disk_->SyncDirectory(path_.substr(0, path_.rfind('/')));
}

Status PartWriter::Read(const Visitor& visit) const {
  PartReader reader(file_, path_, file_bytes_);
  while (const std::optional<StagedPart> part = TRY(reader.Next(nullptr))) TRY(visit(*part));
  for (ByteReader in(held_); !in.rest().empty();) TRY(visit(DecodePart(TakeChecked(in))));
  return {};
}

Result<PartReader> PartReader::Open(Disk& disk, const std::string& path) {
  const std::shared_ptr<File> file = TRY(disk.Open(path, OpenMode::kExisting));
  PartReader reader(file, path, TRY(file->Size()));
  const auto take_last = [&](uint64_t size) -> Result<std::string_view> {
    if (size > reader.end_) return DamagedAt(path, reader.end_);
    return reader.ReadRecord(reader.end_ -= size, size);
  };
  const auto footer_size = ByteReader(TRY(take_last(kTrailerSize))).Get<uint32_t>();
  TRY(ReadValue(path, kPartFileVersion, TRY(take_last(footer_size)), [&](ByteReader& in) {
    while (in.ok() && !in.done()) reader.targets_.insert(static_cast<int32_t>(in.Varint()));
  }));
  return reader;
}

Result<std::string_view> PartReader::ReadRecord(uint64_t position, uint64_t size) {
  buffer_.clear();
  buffer_.resize(TRY(file_->Read(position, {Extend(buffer_, size), size})));
  ByteReader in(buffer_);
  const std::string_view body = TakeChecked(in);
  if (body.empty() || !in.done()) return DamagedAt(path_, position);
  return body;
}

Result<std::optional<StagedPart>> PartReader::Next(const TargetSet* wanted) {
  while (position_ < end_) {
    std::array<char, kPartPrefixSize> prefix{};
    TRY(file_->Read(position_, prefix));
    const uint64_t size = CheckedSize(prefix.data());
    const auto target = Load<int32_t>(&prefix[kCheckedPrefixSize]);
    if (size > end_ - position_ ||
        target != ~Load<int32_t>(&prefix[kCheckedPrefixSize + sizeof(target)]))
      return DamagedAt(path_, position_);
    const uint64_t start = std::exchange(position_, position_ + size);
    if (wanted == nullptr || wanted->contains(target))
      return DecodePart(TRY(ReadRecord(start, size)));
  }
  return std::nullopt;
}

}  // namespace freshet
