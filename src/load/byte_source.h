#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/result.h"

namespace arrow::io {
class InputStream;
class RandomAccessFile;
}  // namespace arrow::io

namespace freshet {

// Puts some bytes into the span, and returns how many. It returns 0 only at the end.
using ByteSource = std::function<Result<size_t>(std::span<char>)>;

// A file's bytes. One that can be read out of order has `file` too.
struct InputFile {
  ByteSource bytes;
  std::shared_ptr<arrow::io::RandomAccessFile> file;
};

Result<InputFile> OpenLocalFile(const std::string& path);
// An error says "cannot", and then `doing`.
ByteSource FromArrowStream(std::shared_ptr<arrow::io::InputStream> stream, std::string doing);
std::shared_ptr<arrow::io::InputStream> ToArrowStream(ByteSource source);

// `compression` is gz, bz2, lz4, zstd, deflate, another name for one of those, or empty.
Result<ByteSource> Decompress(ByteSource source, const std::string& compression);
// Which of those the bytes start like, or empty.
std::string RecognizeCompression(std::string_view start);

// Appends up to `count` bytes, and fewer only at the end. Returns how many.
Result<size_t> ReadMore(const ByteSource& source, size_t count, std::string& out);
// Gives the first bytes, and leaves them to be read again.
Result<std::string> Peek(ByteSource& source, size_t count);

}  // namespace freshet
