#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/result.h"
#include "format/encodings.h"
#include "format/value.h"

// Fluss's compacted and indexed rows. `values` always has one element for each of `fields`.
namespace freshet {

// One field of a compacted row, which is not null.
Value ReadCompacted(const DataType& type, ByteReader& in);
void WriteCompacted(const DataType& type, const Value& value, std::string& out);

// Splits a row into its fields, which borrow from it. It does not look inside nested values.
Status DecodeRow(RowFormat format, std::span<const Field> fields, std::string_view row,
                 std::span<Value> values);

// Appends the row to `out`. Nested values must be in `format` already. A value with more bytes than
// an indexed row has for it is not cut: it makes a row that DecodeRow() refuses.
void EncodeRow(RowFormat format, std::span<const Field> fields, std::span<const Value> values,
               std::string& out);

// A quick way to pass most short text.
inline bool IsAscii(std::string_view text) {
  uint64_t bits = 0;
  if (text.size() < sizeof(bits)) {
    for (const char byte : text) bits |= static_cast<uint8_t>(byte);
  } else {
    for (size_t i = 0; i + sizeof(bits) < text.size(); i += sizeof(bits))
      bits |= Load<uint64_t>(&text[i]);
    bits |= Load<uint64_t>(text.end() - sizeof(bits));
  }
  return (bits & 0x8080'8080'8080'8080) == 0;
}

// Fails unless it is UTF-8.
Status CheckText(std::string_view text);

// Checks that every reader can take these values as their types, to any depth: no null where none
// is allowed, text in UTF-8, numbers in range. The error names the column.
Status CheckValues(RowFormat format, std::span<const Field> fields, std::span<const Value> values);
Status CheckValue(RowFormat format, const DataType& type, const Value& value);
// A part of CheckValues(): an indexed row has n bytes, not characters, for a CHAR(n).
Status CheckIndexedWidths(std::span<const Field> fields, std::span<const Value> values);

// The same row in the other format.
Result<std::string> TranscodeRow(RowFormat from, RowFormat to, std::span<const Field> fields,
                                 std::string_view row);

}  // namespace freshet
