#include "format/arrow_reader.h"

#include "base/bytes.h"
#include "format/arrow_check.h"
#include "format/arrow_codec.h"
#include "format/row.h"
#include "format/slots.h"

namespace freshet {
namespace {

using Shape = ArrowLayout::Shape;

Value ReadFixed(const ArrowLayout::Node& node, std::string_view bytes, std::string& space) {
  const DataType& type = *node.type;
  if (type.kind == TypeKind::kBinary) return Value::Bytes(bytes);
  if (IsWideDecimal(type)) {
    space = WideDecimalBytes(Load<__int128>(bytes.begin()));
    return Value::Bytes(space);
  }
  const int64_t number = LoadNumber(bytes.substr(0, sizeof(int64_t)));
  if (node.unit_nanos == 0) return Value::Number(number);
  constexpr int64_t kNanosPerMilli = 1'000'000;
  const __int128 nanos = __int128{number} * node.unit_nanos;
  const auto within =
      static_cast<int32_t>((nanos % kNanosPerMilli + kNanosPerMilli) % kNanosPerMilli);
  return {.null = false,
          .nanos = within,
          .number = static_cast<int64_t>((nanos - within) / kNanosPerMilli)};
}

}  // namespace

Status ArrowReader::Open(std::string_view message, int64_t rows) {
  const std::string_view body = TRY(message_.ParseWhole(message, layout_));
  TRY(CheckArrowBatch(layout_, message_, body, rows));
  decompressed_.resize(layout_.buffer_count);
  buffers_.resize(layout_.buffer_count);
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const StoredBuffer stored =
        TRY(StoredBuffer::Inspect(message_.codec, message_.BufferIn(body, i)));
    buffers_[i] = TRY(stored.Decompress(decompressed_[i]));
  }
  for (size_t i = 0; i < layout_.nodes.size(); ++i) {
    const ArrowLayout::Node& node = layout_.nodes[i];
    if (node.shape != Shape::kVariable && node.shape != Shape::kList) continue;
    const size_t limit = node.shape == Shape::kList ? message_.nodes[i + 1].length
                                                    : buffers_[node.first_buffer + 2].size();
    TRY(CheckArrowOffsets(buffers_[node.first_buffer + 1], message_.nodes[i].length, limit));
  }
  return {};
}

void ArrowReader::ReadRow(size_t row, std::string& out) const {
  ReadFields(layout_.columns, 0, row, out);
}

void ArrowReader::ReadFields(std::span<const Field> fields, size_t node, size_t row,
                             std::string& out) const {
  std::vector<Value> values(fields.size());
  std::vector<std::string> spaces(fields.size());
  for (size_t i = 0; i < fields.size(); ++i, node = layout_.nodes[node].end) {
    values[i] = Read(node, row, spaces[i]);
  }
  EncodeRow(format_, fields, values, out);
}

Value ArrowReader::Read(size_t index, size_t row, std::string& space) const {
  const ArrowLayout::Node& node = layout_.nodes[index];
  const std::string_view* buffers = &buffers_[node.first_buffer];
  if (message_.nodes[index].null_count > 0 && !GetBit(buffers[0].begin(), row)) return {};
  const auto offset = [&](size_t i) { return Load<uint32_t>(&buffers[1][i * sizeof(uint32_t)]); };
  switch (node.shape) {
    case Shape::kBits:
      return Value::Number(GetBit(buffers[1].begin(), row) ? 1 : 0);
    case Shape::kFixed:
      return ReadFixed(node, buffers[1].substr(row * node.width, node.width), space);
    case Shape::kVariable:
      return Value::Bytes(buffers[2].substr(offset(row), offset(row + 1) - offset(row)));
    case Shape::kList:
      if (node.type->kind == TypeKind::kArray) {
        space = ReadArray(index + 1, offset(row), offset(row + 1));
      } else {
        space = EncodeMap(ReadArray(index + 2, offset(row), offset(row + 1)),
                          ReadArray(layout_.nodes[index + 2].end, offset(row), offset(row + 1)));
      }
      break;
    case Shape::kStruct:
      space.clear();
      ReadFields(node.type->children, index + 1, row, space);
  }
  return Value::Bytes(space);
}

std::string ArrowReader::ReadArray(size_t index, size_t from, size_t to) const {
  ArrayWriter array(*layout_.nodes[index].type, to - from);
  std::string space;
  for (size_t row = from; row < to; ++row) array.Add(Read(index, row, space));
  return std::move(array).Finish();
}

}  // namespace freshet
