#pragma once

#include <functional>
#include <string>

#include "load/byte_source.h"

namespace freshet {

// Cuts text into blocks of whole records, so that they can be parsed side by side.
class TextBlocks {
 public:
  // The length of the whole records that some text starts with.
  using Cutter = std::function<size_t(std::string_view)>;
  // A JSON parser may look this far beyond a block.
  static constexpr size_t kPadding = 64;

  // It drops a byte-order mark.
  TextBlocks(ByteSource source, size_t max_record_bytes)
      : source_(std::move(source)), max_record_bytes_(max_record_bytes) {}

  // About `bytes`, or more if a record is longer. The last block is whatever is left, and then
  // there are empty ones.
  Result<std::string> Next(size_t bytes, const Cutter& cut);
  // Has the next block start with this text again.
  void PutBack(std::string_view text) { rest_.insert(0, text); }
  [[nodiscard]] bool done() const { return ended_ && rest_.empty(); }

 private:
  ByteSource source_;
  size_t max_record_bytes_;
  std::string rest_;
  bool begun_ = false;
  bool ended_ = false;
};

}  // namespace freshet
