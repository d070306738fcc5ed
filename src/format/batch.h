#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/ids.h"
#include "base/result.h"

// The envelope of a Fluss log batch, in each of its three versions.
namespace freshet {

enum class ChangeType : uint8_t { kAppend, kInsert, kUpdateBefore, kUpdateAfter, kDelete };
inline std::string_view format_as(ChangeType change) {
  return std::array{"+A", "+I", "-U", "+U", "-D"}.at(std::to_underlying(change));
}

// Which batch of which idempotent writer this is.
struct WriterSequence {
  static constexpr int64_t kNoWriter = -1;

  int64_t writer = kNoWriter;
  int32_t sequence = -1;
};

constexpr int32_t NextSequence(int32_t sequence) {
  return sequence == INT32_MAX ? 0 : sequence + 1;
}

struct BatchHeader {
  static constexpr size_t kMinSize = 48;  // Version 0, which is what Freshet writes.
  static constexpr size_t kMaxSize = 56;
  // The leading bytes that hold the base offset and the timestamp. The CRC does not cover them.
  using Stamp = std::array<char, 21>;

  // Reads a header from the start of a batch; the rest need not be there.
  static Result<BatchHeader> Parse(std::string_view start);

  // `batch` is the whole batch. Fails with kChecksumMismatch.
  [[nodiscard]] Status CheckCrc(std::string_view batch) const;
  // What the batch's leading bytes become with this header's base offset and timestamp.
  [[nodiscard]] Stamp MakeStamp() const;
  // Writes this header as version 0, over the first kMinSize bytes at `out`.
  void Write(char* out) const;
  // Takes the size and CRC from `batch`, and writes the header over its first kMinSize bytes.
  void Seal(std::string& batch);

  // A batch without records still takes one offset.
  [[nodiscard]] Offset end() const { return base + (int64_t{last_offset_delta} + 1); }
  [[nodiscard]] size_t records_position() const { return header_size + statistics_size; }
  [[nodiscard]] size_t change_types_size() const { return append_only ? 0 : record_count; }

  Offset base{};
  Timestamp timestamp;
  WriterSequence from;
  size_t size = 0;  // Of the whole batch.
  size_t header_size = kMinSize;
  size_t statistics_size = 0;
  uint32_t crc = 0;
  int32_t last_offset_delta = 0;
  int32_t record_count = 0;
  SchemaId schema_id = 0;
  uint8_t version = 0;
  bool append_only = false;
};

// The bytes of one stored batch, read on demand.
class BatchSource {
 public:
  virtual ~BatchSource() = default;
  // The view is valid until the next call. A range outside the batch is an error.
  virtual Result<std::string_view> Read(size_t position, size_t size) = 0;
};

}  // namespace freshet
