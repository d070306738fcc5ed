#pragma once

#include <cstdint>

namespace freshet {

// How a batch of a table's log holds its rows.
enum class LogFormat : uint8_t { kArrow, kIndexed, kCompacted };

// How a single row is laid out.
enum class RowFormat : uint8_t { kCompacted, kIndexed };

// How each buffer of an Arrow batch is compressed.
enum class Codec : uint8_t { kNone, kLz4Frame, kZstd };

struct Compression {
  Codec codec = Codec::kZstd;
  int32_t zstd_level = 3;
};

}  // namespace freshet
