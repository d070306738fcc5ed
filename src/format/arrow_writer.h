#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/byte_buffer.h"
#include "base/result.h"
#include "format/arrow_view.h"
#include "format/encodings.h"
#include "format/value.h"

namespace freshet {

// Whether a batch gives a row back as it was. Rows hold milliseconds or nanoseconds whatever their
// type's precision, and a BINARY may be short; Arrow has no room for either.
enum class Fidelity : uint8_t { kExact, kRounded };

// Turns rows into one Arrow record batch message. The layout outlives it.
class ArrowWriter {
 public:
  // Nulls take room in Arrow and none in rows; `max_null_bytes` bounds that growth.
  ArrowWriter(const ArrowLayout& layout, RowFormat nested_format, size_t max_null_bytes);

  // The values have passed CheckValues(). A row that is refused changes nothing.
  Result<Fidelity> Add(std::span<const Value> row);
  // Decodes and checks rows that are in the format of its nested values, a column at a time. It
  // appends the positions of those that it has rounded. After an error it has only some of them.
  Status AddEncoded(std::span<const std::string_view> rows, std::vector<uint32_t>& rounded);
  // Copies rows that have the same layout, a column at a time. A column that `from` lacks, or has
  // no rows of, is null.
  void AddRange(const ArrowView& from, size_t begin, size_t end);
  // The same for any of its rows, in any order.
  void AddRows(const ArrowView& from, std::span<const uint32_t> rows);
  [[nodiscard]] size_t rows() const { return columns_.front().length; }
  [[nodiscard]] size_t bytes() const;
  void Finish(const Compression& compression, std::string& out) const;
  // Valid until the next change.
  [[nodiscard]] ArrowView View() const;

 private:
  struct Column {
    // Counts one more value, and returns its position.
    size_t Push(bool valid) {
      if (!valid || nulls > 0) PushValidity(valid);
      return length++;
    }
    void PushValidity(bool valid);
    void PushOffset(size_t offset) {
      offsets.AppendNumber(static_cast<int64_t>(offset), sizeof(uint32_t));
    }

    size_t length = 0;
    size_t nulls = 0;
    ByteBuffer validity;  // Empty until the first null.
    ByteBuffer offsets;
    ByteBuffer values;
  };

  // Returns false, with columns of uneven lengths, if a row is bad or has to be rounded.
  bool TryAddCompacted(std::span<const std::string_view> rows, std::vector<ByteReader>& readers);
  void Truncate(size_t rows);
  void TruncateNode(size_t index, size_t length);
  Status Append(size_t index, const Value& value);
  void AppendRange(const ArrowView& from, size_t index, size_t begin, size_t end);
  // Returns false if `from` has the column.
  bool AppendMissing(const ArrowView& from, size_t index, size_t count);
  Status AppendNull(size_t index);
  Status AppendFixed(const ArrowLayout::Node& node, const Value& value, ByteBuffer& out);
  Status AppendList(size_t index, std::string_view bytes);
  Status AppendStruct(size_t index, std::string_view bytes);

  const ArrowLayout& layout_;
  RowFormat nested_format_;
  size_t null_bytes_left_;
  std::vector<Column> columns_;  // One for each node.
  Fidelity fidelity_ = Fidelity::kExact;
};

}  // namespace freshet
