#include "format/arrow_check.h"

#include "base/bytes.h"
#include "format/arrow_codec.h"

namespace freshet {
namespace {

using Shape = ArrowLayout::Shape;

class Checker {
 public:
  Checker(const ArrowLayout& layout, const ArrowMessage& message, std::string_view body)
      : layout_(layout), message_(message), body_(body) {}

  [[nodiscard]] Status CheckNode(size_t index, int64_t expected_length) const {
    const ArrowLayout::Node& node = layout_.nodes[index];
    const auto [length, nulls] = message_.nodes[index];
    if (length != expected_length) {
      return Fail(Errc::kMalformed, "it has {} values for {} rows", length, expected_length);
    }
    const size_t validity_size = TRY(Buffer(node, 0)).plain_size;
    if (nulls > 0) TRY(CheckAtLeast(validity_size, BitmapSize(length)));
    switch (node.shape) {
      case Shape::kBits:
        return CheckAtLeast(TRY(Buffer(node, 1)).plain_size, BitmapSize(length));
      case Shape::kFixed:
        return CheckExactly(TRY(Buffer(node, 1)).plain_size, length * node.width);
      case Shape::kVariable:
        return CheckOffsets(node, length, TRY(Buffer(node, 2)).plain_size);
      case Shape::kList:
        TRY(CheckOffsets(node, length, message_.nodes[index + 1].length));
        return CheckNode(index + 1, message_.nodes[index + 1].length);
      case Shape::kStruct:
        for (size_t child = index + 1; child < node.end; child = layout_.nodes[child].end) {
          TRY(CheckNode(child, length));
        }
    }
    return {};
  }

 private:
  [[nodiscard]] Result<StoredBuffer> Buffer(const ArrowLayout::Node& node, size_t nth) const {
    return StoredBuffer::Inspect(message_.codec, message_.BufferIn(body_, node.first_buffer + nth));
  }

  static Status CheckAtLeast(size_t size, size_t needed) {
    if (size >= needed) return {};
    return Fail(Errc::kMalformed, "a buffer has {} bytes where {} are needed", size, needed);
  }

  // A size beyond the padding that Arrow's writers add betrays a wider type than the table's.
  static Status CheckExactly(size_t size, size_t needed) {
    if (size > RoundUp(needed, 8) && size != RoundUp(needed, 64)) {
      return Fail(Errc::kMalformed, "a buffer has {} bytes where {} are expected", size, needed);
    }
    return CheckAtLeast(size, needed);
  }

  [[nodiscard]] Status CheckOffsets(const ArrowLayout::Node& node, size_t count,
                                    size_t limit) const {
    const StoredBuffer offsets = TRY(Buffer(node, 1));
    if (count == 0) return {};
    TRY(CheckExactly(offsets.plain_size, (count + 1) * sizeof(int32_t)));
    return offsets.codec == Codec::kNone ? CheckArrowOffsets(offsets.bytes, count, limit)
                                         : Status();
  }

  const ArrowLayout& layout_;
  const ArrowMessage& message_;
  std::string_view body_;
};

}  // namespace

Status CheckArrowBatch(const ArrowLayout& layout, const ArrowMessage& message,
                       std::string_view body, int64_t rows) {
  if (message.rows != rows) {
    return Fail(Errc::kMalformed, "the batch claims {} rows, but its Arrow message has {}", rows,
                message.rows);
  }
  const Checker checker(layout, message, body);
  for (size_t i = 0; i < layout.columns.size(); ++i) {
    const Field& column = layout.columns[i];
    const size_t node = layout.column_nodes[i];
    Status status = checker.CheckNode(node, rows);
    if (status && !column.type.nullable && message.nodes[node].null_count > 0) {
      status = Fail(Errc::kMalformed, "it holds nulls");
    }
    if (!status) {
      return Fail(Errc::kMalformed, "the Arrow data is not column '{}' of type {}: {}", column.name,
                  ToString(column.type), status.error().message);
    }
  }
  return {};
}

Status CheckArrowOffsets(std::string_view offsets, size_t count, size_t limit) {
  if (count == 0) return {};
  const auto at = [&](size_t i) { return Load<uint32_t>(offsets.begin() + i * sizeof(uint32_t)); };
  size_t falls = 0;
  for (size_t i = 0; i < count; ++i) falls += at(i + 1) < at(i) ? 1 : 0;
  if (falls == 0 && at(count) <= limit) return {};
  return Fail(Errc::kMalformed, "its offsets are out of order or point outside its values");
}

}  // namespace freshet
