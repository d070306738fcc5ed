#include "load/encodings.h"

#include <iconv.h>

#include <bit>
#include <cerrno>

#include "format/row.h"

namespace freshet {
namespace {

constexpr size_t kRecodedBytes = 64 << 10;

class Recoder {
 public:
  Recoder(ByteSource source, iconv_t converter, std::string encoding)
      : source_(std::move(source)),
        converter_(converter, iconv_close),
        encoding_(std::move(encoding)) {}

  Result<size_t> operator()(std::span<char> into) {
    while (given_ == converted_.size() && !ended_) TRY(Convert());
    const size_t count = converted_.copy(into.data(), into.size(), given_);
    given_ += count;
    return count;
  }

 private:
  Status Convert() {
    TRY(ReadMore(source_, kRecodedBytes - pending_.size(), pending_));
    ended_ = pending_.empty();
    converted_.resize(kRecodedBytes * 4);
    given_ = 0;
    char* from = pending_.data();
    char* to = converted_.data();
    size_t left = pending_.size();
    size_t room = converted_.size();
    // Without input, it gives a last letter that it held back for a possible accent.
    const bool stopped =
        iconv(converter_.get(), ended_ ? nullptr : &from, &left, &to, &room) == SIZE_MAX;
    position_ += pending_.size() - left;
    // A character that the block's end cuts off is taken with the next block.
    if (stopped && (errno == EILSEQ || left == pending_.size()))
      return Fail(Errc::kMalformed, "the text is not {} at byte {}", encoding_, position_ + 1);
    pending_.erase(0, pending_.size() - left);
    converted_.resize(converted_.size() - room);
    return {};
  }

  ByteSource source_;
  std::shared_ptr<void> converter_;
  std::string encoding_;
  std::string pending_;
  std::string converted_;
  size_t given_ = 0;
  size_t position_ = 0;
  bool ended_ = false;
};

}  // namespace

bool LooksLikeUtf8(std::string_view text) { return CheckText(text) && !text.contains('\0'); }

Result<ByteSource> Recode(ByteSource source, const std::string& encoding) {
  if (encoding.empty()) return source;
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (std::bit_cast<intptr_t>(converter) == -1)
    return Fail(Errc::kUnsupported,
                "encoding: {:.40?} is not one that iconv knows, such as windows-1252 or UTF-16",
                encoding);
  return ByteSource(Recoder(std::move(source), converter, encoding));
}

}  // namespace freshet
