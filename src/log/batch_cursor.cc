#include "log/batch_cursor.h"

#include <algorithm>

#include "base/bytes.h"

namespace freshet {
namespace {

// Among large batches a read takes in little more than a header and its Arrow metadata. Among small
// ones it takes in many batches.
constexpr size_t kShortWindow = 1024;
constexpr size_t kLongWindow = 16 * 1024;

}  // namespace

BatchCursor::BatchCursor(const LogFiles& files, LogSlice slice)
    : files_(files),
      slice_(std::move(slice)),
      offset_(slice_.offsets.begin),
      position_(slice_.extent.begin) {}

Result<bool> BatchCursor::Next() {
  if (header_.size > 0) {
    position_ += header_.size;
    offset_ = header_.end();
  }
  if (position_ >= slice_.extent.end) return false;
  const uint64_t left = slice_.extent.end - position_;
  const Result<BatchHeader> header =
      BatchHeader::Parse(TRY(Window(position_, std::min(left, BatchHeader::kMaxSize))));
  if (!header) return Damaged(header.error().message);
  if (header->base != offset_) return Damaged("the batch there has another offset");
  if (header->size > left) return Damaged("the batch is cut short");
  header_ = *header;
  return true;
}

Result<std::string_view> BatchCursor::Read(size_t position, size_t size) {
  if (position > header_.size || size > header_.size - position) {
    return Damaged("the batch points outside itself");
  }
  return Window(position_ + position, size);
}

Result<std::string_view> BatchCursor::ReadChecked() {
  const std::string_view batch = TRY(Window(position_, header_.size));
  if (const Status crc = header_.CheckCrc(batch); !crc) return Damaged(crc.error().message);
  return batch;
}

Result<std::string_view> BatchCursor::Window(uint64_t position, size_t size) {
  if (position < window_position_ || position + size > window_position_ + window_.size()) {
    const size_t ahead = header_.size > 0 && header_.size < 4096 ? kLongWindow : kShortWindow;
    const size_t wanted = std::min(std::max(size, ahead), slice_.extent.end - position);
    window_.clear();
    window_position_ = position;
    const Result<size_t> read = slice_.file->Read(position, {Extend(window_, wanted), wanted});
    window_.resize(read.value_or(0));
    if (TRY(read) < size) return Damaged("the file is cut short");
  }
  return std::string_view(window_).substr(position - window_position_, size);
}

std::unexpected<Error> BatchCursor::Damaged(std::string_view why) const {
  return Fail(Errc::kDamaged, "{} is damaged at offset {} (byte {}): {}",
              files_.Path(slice_.extent.file), offset_, position_, why);
}

}  // namespace freshet
