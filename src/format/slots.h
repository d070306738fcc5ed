#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/result.h"
#include "format/value.h"

// The layouts made of fixed-width slots and a variable part: arrays, maps and aligned rows.
namespace freshet {

// Reads an encoded ARRAY's elements in order. It borrows the type and the bytes.
class ArrayReader {
 public:
  static Result<ArrayReader> Open(const DataType& element, std::string_view bytes);

  [[nodiscard]] size_t size() const { return size_; }
  // Call it size() times at most.
  Result<Value> Next();
  // Any one element. Only Next() finds elements that overlap.
  [[nodiscard]] Result<Value> At(size_t index) const;

 private:
  ArrayReader(const DataType& element, std::string_view bytes, size_t size);

  const DataType* element_;
  std::string_view bytes_;
  size_t size_;
  size_t next_ = 0;
  // Slots may not share bytes, or a small array could stand for an endless one.
  size_t unclaimed_bytes_;
};

// Encodes an ARRAY. It borrows the type.
class ArrayWriter {
 public:
  ArrayWriter(const DataType& element, size_t size);

  // Call it once for each element.
  void Add(const Value& value);
  std::string Finish() && { return std::move(bytes_); }

 private:
  const DataType* element_;
  size_t size_;
  size_t next_ = 0;
  std::string bytes_;
};

// A MAP's keys and values, which are equally many.
struct MapReader {
  static Result<MapReader> Open(const DataType& map, std::string_view bytes);

  ArrayReader keys;
  ArrayReader values;
};

std::string EncodeMap(std::string_view key_array, std::string_view value_array);

// Encodes an aligned row.
class AlignedRowWriter {
 public:
  // The row reuses the memory of `buffer`.
  explicit AlignedRowWriter(size_t field_count, std::string buffer = {});

  // Call it once for each field.
  void Add(const DataType& type, const Value& value);
  std::string Finish() && { return std::move(bytes_); }

 private:
  size_t first_slot_;
  size_t next_ = 0;
  std::string bytes_;
};

// Reads field `index` of an aligned row of `field_count` fields.
Result<Value> ReadAlignedField(const DataType& type, std::string_view row, size_t field_count,
                               size_t index);

}  // namespace freshet
