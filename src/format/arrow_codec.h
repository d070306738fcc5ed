#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "format/encodings.h"

// Arrow's compression of one buffer: its plain size, then a frame; or -1, then the plain bytes.
namespace freshet {

struct StoredBuffer {
  // Reads the declared size, and checks it against what the frame's own header says.
  static Result<StoredBuffer> Inspect(Codec codec, std::string_view stored);

  Status Decompress(std::string& plain) const;

  Codec codec;  // kNone if `bytes` are plain.
  std::string_view bytes;
  size_t plain_size;
};

// Appends the stored form of `plain`.
void CompressBuffer(const Compression& compression, std::string_view plain, std::string& out);

}  // namespace freshet
