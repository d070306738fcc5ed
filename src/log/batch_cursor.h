#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "format/batch.h"
#include "log/log_files.h"

namespace freshet {

// Whole batches that lie together in a file. It stays readable after retention removes the file.
struct LogSlice {
  [[nodiscard]] uint64_t size() const { return extent.end - extent.begin; }

  std::shared_ptr<File> file;
  Extent extent;
  OffsetRange offsets;
};

// Walks the batches of a slice, reading only the parts that are asked for. Bytes that are not a
// batch with the next offset are kDamaged, and the message gives the file and the offset.
class BatchCursor final : public BatchSource {
 public:
  // The slice's last offset is not consulted.
  BatchCursor(const LogFiles& files, LogSlice slice);

  // Moves to the next batch, or the first. False at the end of the slice.
  Result<bool> Next();

  [[nodiscard]] const BatchHeader& header() const { return header_; }
  [[nodiscard]] uint64_t position() const { return position_; }
  Result<std::string_view> Read(size_t position, size_t size) override;
  // The whole batch, once its CRC has been checked.
  Result<std::string_view> ReadChecked();

 private:
  Result<std::string_view> Window(uint64_t position, size_t size);
  [[nodiscard]] std::unexpected<Error> Damaged(std::string_view why) const;

  const LogFiles& files_;
  LogSlice slice_;
  BatchHeader header_;
  Offset offset_;
  uint64_t position_;
  std::string window_;
  uint64_t window_position_ = 0;
};

}  // namespace freshet
