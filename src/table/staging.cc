#include "table/staging.h"

#include <array>
#include <ranges>

#include "log/checked_record.h"

namespace freshet {
namespace {

constexpr size_t kMaxHeldBytes = 256 << 10;

}  // namespace

Status Staging::Add(const Part& part) {
  const auto [entry, added] = numbers_.try_emplace(part.target, targets_.size());
  if (added) {
    targets_.push_back(part.target);
    last_parts_.emplace_back();
  }
  last_parts_[entry->second] = count_++;
  PutChecked(held_, [&] {
    PutVarint(held_, entry->second);
    PutSized(held_, part.deletes);
    held_.append(part.batch);
  });
  return held_.size() > kMaxHeldBytes ? Spill() : Status();
}

Status Staging::Spill() {
  if (!file_) file_ = TRY(disk_->Open(path_, OpenMode::kCreate));
  TRY(file_->Write(file_bytes_, {held_}));
  file_->StartSync();
  file_bytes_ += held_.size();
  held_.clear();
  return {};
}

Status Staging::Sync() {
  if (!file_) return {};
  TRY(file_->Sync());
  return disk_->SyncDirectory(path_.substr(0, path_.rfind('/')));
}

Status Staging::Read(const std::function<Status(const Staged&)>& visit) const {
  int32_t number = 0;
  const auto take = [&](ByteReader& parts) -> Status {
    ByteReader in(TakeChecked(parts));
    Staged staged{.number = number++, .target = in.Varint(), .deletes = in.Sized()};
    staged.batch = in.rest();
    if (in.ok() && staged.target < targets_.size()) return visit(staged);
    return Fail(Errc::kDamaged, "part {} of {} is damaged", staged.number, path_);
  };
  std::shared_ptr<File> file;
  if (file_bytes_ > 0) file = TRY(disk_->Open(path_, OpenMode::kExisting));
  std::string part;
  for (uint64_t position = 0; position < file_bytes_; position += part.size()) {
    std::array<char, kCheckedPrefixSize> prefix{};
    TRY(file->Read(position, prefix));
    const size_t size = std::min(CheckedSize(prefix.data()), file_bytes_ - position);
    part.clear();
    part.resize(TRY(file->Read(position, {Extend(part, size), size})));
    ByteReader in(part);
    TRY(take(in));
  }
  for (ByteReader in(held_); !in.rest().empty();) TRY(take(in));
  return {};
}

void Staging::Encode(std::string& out) const {
  PutVarint(out, targets_.size());
  for (const auto& [target, last] : std::views::zip(targets_, last_parts_)) {
    PutVarint(out, std::to_underlying(target.table));
    PutSized(out, target.partition);
    PutVarint(out, target.bucket);
    Put<MergeMode>(out, target.merge);
    PutVarint(out, target.columns.size());
    for (const int32_t column : target.columns) PutVarint(out, column);
    PutVarint(out, last);
  }
  PutVarint(out, file_bytes_);
  PutSized(out, held_);
}

void Staging::Decode(ByteReader& in) {
  const auto number = [&] { return static_cast<int32_t>(in.Varint()); };
  for (uint64_t count = in.Varint(); count > 0 && in.ok(); --count) {
    Target target{.table = TableId{static_cast<int64_t>(in.Varint())},
                  .partition = std::string(in.Sized()),
                  .bucket = number(),
                  .merge = in.Get<MergeMode>()};
    for (uint64_t columns = in.Varint(); columns > 0 && in.ok(); --columns)
      target.columns.push_back(number());
    numbers_.emplace(target, targets_.size());
    targets_.push_back(std::move(target));
    count_ = std::max(count_, last_parts_.emplace_back(number()) + 1);
  }
  file_bytes_ = in.Varint();
  held_ = in.Sized();
}

}  // namespace freshet
