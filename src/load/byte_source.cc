#include "load/byte_source.h"

#include <arrow/buffer.h>
#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/memory_pool.h>
#include <arrow/util/compression.h>

#include <map>

namespace freshet {
namespace {

class SourceStream final : public arrow::io::InputStream {
 public:
  explicit SourceStream(ByteSource source) : source_(std::move(source)) {}

  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    int64_t filled = 0;
    while (filled < size) {
      const Result<size_t> count =
          source_(std::span(static_cast<char*>(out), size).subspan(filled));
      if (!count) return arrow::Status::IOError(count.error().message);
      if (*count == 0) break;
      filled += static_cast<int64_t>(*count);
    }
    position_ += filled;
    return filled;
  }
  // A length that the input only claims takes no memory.
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    std::string bytes;
    const Result<size_t> count = ReadMore(source_, size, bytes);
    if (!count) return arrow::Status::IOError(count.error().message);
    position_ += static_cast<int64_t>(*count);
    return arrow::Buffer::FromString(std::move(bytes));
  }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return {}; }
  [[nodiscard]] bool closed() const override { return false; }

 private:
  ByteSource source_;
  int64_t position_ = 0;
};

}  // namespace

ByteSource FromArrowStream(std::shared_ptr<arrow::io::InputStream> stream, std::string doing) {
  return [stream = std::move(stream),
          doing = std::move(doing)](std::span<char> into) -> Result<size_t> {
    const arrow::Result<int64_t> count = stream->Read(std::ssize(into), into.data());
    if (count.ok()) return *count;
    return Fail(Errc::kMalformed, "cannot {}: {}", doing, count.status().message());
  };
}

Result<InputFile> OpenLocalFile(const std::string& path) {
  const auto file = arrow::io::ReadableFile::Open(path, arrow::system_memory_pool());
  if (!file.ok())
    return Fail(Errc::kFileMissing, "{}", file.status().ToStringWithoutContextLines());
  return InputFile{FromArrowStream(*file, "read " + path), *file};
}

std::shared_ptr<arrow::io::InputStream> ToArrowStream(ByteSource source) {
  return std::make_shared<SourceStream>(std::move(source));
}

Result<ByteSource> Decompress(ByteSource source, const std::string& compression) {
  using Codec = arrow::Compression;
  static const std::map<std::string, Codec::type> kCodecs{
      {"gz", Codec::GZIP},   {"gzip", Codec::GZIP},     {"deflate", Codec::GZIP},
      {"bz2", Codec::BZ2},   {"lz4", Codec::LZ4_FRAME}, {"lz4frame", Codec::LZ4_FRAME},
      {"zstd", Codec::ZSTD}, {"bzip2", Codec::BZ2},     {"lz4_frame", Codec::LZ4_FRAME}};
  if (compression.empty() || compression == "plain") return source;
  if (!kCodecs.contains(compression))
    return Fail(Errc::kUnsupported,
                "compress_type: {:.40?} is not one of gz, bz2, lz4, zstd and deflate", compression);
  std::shared_ptr<arrow::util::Codec> codec =
      arrow::util::Codec::Create(kCodecs.at(compression)).ValueOrDie();
  const auto stream = arrow::io::CompressedInputStream::Make(
      codec.get(), ToArrowStream(std::move(source)), arrow::system_memory_pool());
  if (!stream.ok()) return Fail(Errc::kIo, "{}", stream.status().message());
  return [codec, read = FromArrowStream(*stream, "decompress the input as " + compression)](
             std::span<char> into) { return read(into); };
}

std::string RecognizeCompression(std::string_view start) {
  if (start.starts_with("\x1F\x8B")) return "gz";
  if (start.starts_with("BZh") &&
      start.substr(std::min<size_t>(4, start.size())).starts_with("1AY&SY"))
    return "bz2";
  if (start.starts_with("\x04\x22\x4D\x18")) return "lz4";
  return start.starts_with("\x28\xB5\x2F\xFD") ? "zstd" : "";
}

Result<size_t> ReadMore(const ByteSource& source, size_t count, std::string& out) {
  const size_t before = out.size();
  for (Result<size_t> got = 1; *got > 0 && out.size() - before < count;) {
    const size_t held = out.size();
    const size_t room = std::max<size_t>(out.capacity() - held, 32 << 10);
    out.resize_and_overwrite(held + std::min(count - (held - before), room),
                             [&](char* bytes, size_t size) {
                               got = source({bytes + held, size - held});
                               return held + got.value_or(0);
                             });
    if (!got) return got;
  }
  return out.size() - before;
}

Result<std::string> Peek(ByteSource& source, size_t count) {
  std::string start;
  TRY(ReadMore(source, count, start));
  source = [rest = std::move(source), start,
            given = size_t{0}](std::span<char> into) mutable -> Result<size_t> {
    if (given == start.size()) return rest(into);
    const size_t copied = start.copy(into.data(), into.size(), given);
    given += copied;
    return copied;
  };
  return start;
}

}  // namespace freshet
