#include "format/arrow_codec.h"

#include <lz4frame.h>
#include <zstd.h>

#include <limits>
#include <memory>

#include "base/bytes.h"

namespace freshet {
namespace {

constexpr int64_t kLeftPlain = -1;
constexpr uint32_t kLz4Magic = 0x184d2204;
// Below this, a frame's own bytes outweigh what it could save.
constexpr size_t kSmallestCompressed = 64;

template <typename Context>
using Owned = std::unique_ptr<Context, size_t (*)(Context*)>;

// Returns the frame's size, or nothing if it would not be smaller than `plain`.
std::optional<size_t> AppendFrame(const Compression& compression, std::string_view plain,
                                  std::string& out) {
  size_t size = 0;
  if (compression.codec == Codec::kZstd) {
    thread_local const Owned<ZSTD_CCtx> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
    const size_t bound = ZSTD_compressBound(plain.size());
    size = ZSTD_compressCCtx(context.get(), Extend(out, bound), bound, plain.data(), plain.size(),
                             compression.zstd_level);
  } else {
    LZ4F_preferences_t preferences = LZ4F_INIT_PREFERENCES;
    preferences.frameInfo.blockMode = LZ4F_blockIndependent;  // Java cannot read linked blocks.
    const size_t bound = LZ4F_compressFrameBound(plain.size(), &preferences);
    size = LZ4F_compressFrame(Extend(out, bound), bound, plain.data(), plain.size(), &preferences);
  }
  // Both libraries report an error as a huge size.
  return size < plain.size() ? std::optional(size) : std::nullopt;
}

bool DecompressLz4(std::string_view frame, std::string& plain) {
  LZ4F_dctx* created = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&created, LZ4F_VERSION)) != 0) return false;
  const Owned<LZ4F_dctx> context(created, LZ4F_freeDecompressionContext);
  size_t written = plain.size();
  size_t read = frame.size();
  return LZ4F_decompress(created, plain.data(), &written, frame.data(), &read, nullptr) == 0 &&
         written == plain.size();
}

bool DecompressZstd(std::string_view frame, std::string& plain) {
  thread_local const Owned<ZSTD_DCtx> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  return ZSTD_decompressDCtx(context.get(), plain.data(), plain.size(), frame.data(),
                             frame.size()) == plain.size();
}

bool FrameCanHold(Codec codec, std::string_view frame, uint64_t size) {
  if (codec == Codec::kLz4Frame) {
    return ByteReader(frame).Get<uint32_t>() == kLz4Magic && size / 256 <= frame.size();
  }
  const uint64_t stated = ZSTD_getFrameContentSize(frame.data(), frame.size());
  // A block holds at most 128 KiB, and takes at least 4 bytes.
  return (stated == size || stated == ZSTD_CONTENTSIZE_UNKNOWN) && size / 32768 <= frame.size();
}

}  // namespace

Result<StoredBuffer> StoredBuffer::Inspect(Codec codec, std::string_view stored) {
  if (codec == Codec::kNone || stored.empty()) {
    return StoredBuffer{Codec::kNone, stored, stored.size()};
  }
  ByteReader in(stored);
  const auto size = in.Get<int64_t>();
  if (in.ok() && size == kLeftPlain) return StoredBuffer{Codec::kNone, in.rest(), in.rest().size()};
  if (in.ok() && size == 0) return StoredBuffer{Codec::kNone, {}, 0};
  if (size <= 0 || size > std::numeric_limits<int32_t>::max() ||
      !FrameCanHold(codec, in.rest(), size)) {
    return Fail(Errc::kMalformed,
                "an Arrow buffer is not a compressed frame of the {} bytes it claims", size);
  }
  return StoredBuffer{codec, in.rest(), static_cast<size_t>(size)};
}

Status StoredBuffer::Decompress(std::string& plain) const {
  if (codec == Codec::kNone) {
    plain = bytes;
    return {};
  }
  plain.clear();
  Extend(plain, plain_size);
  if (codec == Codec::kZstd ? DecompressZstd(bytes, plain) : DecompressLz4(bytes, plain)) return {};
  return Fail(Errc::kMalformed, "an Arrow buffer does not decompress to the {} bytes it claims",
              plain_size);
}

void CompressBuffer(const Compression& compression, std::string_view plain, std::string& out) {
  if (compression.codec != Codec::kNone && !plain.empty()) {
    const size_t start = out.size();
    if (plain.size() >= kSmallestCompressed) {
      Put<uint64_t>(out, plain.size());
      if (const auto size = AppendFrame(compression, plain, out)) {
        out.resize(start + sizeof(uint64_t) + *size);
        return;
      }
      out.resize(start);
    }
    Put<int64_t>(out, kLeftPlain);
  }
  out.append(plain);
}

}  // namespace freshet
