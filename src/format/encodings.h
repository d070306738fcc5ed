#pragma once

#include <cstdint>

#include "base/result.h"
#include "format/types.h"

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

// The lake whose keys and buckets a table has.
enum class LakeFormat : uint8_t { kPaimon, kIceberg, kLance, kHudi, kNone };

// The table properties that decide its bytes.
struct Encodings {
  LogFormat log_format = LogFormat::kArrow;
  RowFormat kv_format = RowFormat::kCompacted;
  Compression compression;
  LakeFormat lake = LakeFormat::kNone;
  int32_t kv_version = 1;
};

// Passes over the other properties. A bad value is kInvalidConfig.
Result<Encodings> ParseEncodings(const Properties& properties);

}  // namespace freshet
