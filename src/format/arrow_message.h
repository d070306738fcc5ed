#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "format/arrow_layout.h"
#include "format/encodings.h"

namespace freshet {

// The metadata of one Arrow IPC record batch. On the wire it is an 8-byte prefix and a flatbuffer,
// and the body follows it.
struct ArrowMessage {
  struct Node {
    int64_t length;
    int64_t null_count;
  };
  struct Buffer {
    int64_t offset;  // Within the body.
    int64_t length;
  };

  static constexpr size_t kPrefixSize = 8;
  static constexpr size_t kAlignment = 8;

  // The size of the prefix and flatbuffer together, from the start of a message.
  static Result<size_t> MetadataSize(std::string_view start);

  // Replaces the contents by those of `metadata`. Checks that they have the layout's nodes and
  // buffers, and that the buffers lie in order within a body of at most `available` bytes.
  Status Parse(std::string_view metadata, size_t available, const ArrowLayout& layout);
  // Parses a whole message, and returns its body.
  Result<std::string_view> ParseWhole(std::string_view message, const ArrowLayout& layout);

  // Appends the prefix and flatbuffer.
  void Write(std::string& out) const;

  [[nodiscard]] std::string_view BufferIn(std::string_view body, size_t index) const {
    const Buffer& buffer = buffers[index];
    return buffer.length == 0 ? std::string_view() : body.substr(buffer.offset, buffer.length);
  }

  int64_t rows = 0;
  int64_t body_size = 0;
  Codec codec = Codec::kNone;
  std::vector<Node> nodes;
  std::vector<Buffer> buffers;
};

}  // namespace freshet
