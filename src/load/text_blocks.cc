#include "load/text_blocks.h"

#include <algorithm>
#include <utility>

namespace freshet {

Result<std::string> TextBlocks::Next(size_t bytes, const Cutter& cut) {
  std::string block = std::exchange(rest_, {});
  if (begun_ && !ended_) block.reserve(bytes + kPadding);
  for (size_t wanted = bytes; !ended_; wanted = std::min(block.size() * 2, max_record_bytes_ + 1)) {
    const size_t more = wanted - std::min(wanted, block.size());
    ended_ = TRY(ReadMore(source_, more, block)) < more;
    if (!std::exchange(begun_, true) && block.starts_with("\xEF\xBB\xBF")) block.erase(0, 3);
    if (ended_) break;
    if (const size_t whole = cut(block); whole > 0) {
      rest_ = block.substr(whole);
      block.resize(whole);
      break;
    }
    if (block.size() > max_record_bytes_)
      return Fail(Errc::kTooLarge,
                  "a row is longer than the limit of {} bytes; a quote may be left open, or "
                  "line_delimiter be wrong",
                  max_record_bytes_);
  }
  block.reserve(block.size() + kPadding);
  return block;
}

}  // namespace freshet
