#pragma once

#include "base/bytes.h"
#include "format/avro/schema.h"

// Avro's binary encoding: the parts from which every value is made, and whole values from JSON.
namespace freshet {

inline void PutAvroLong(std::string& out, int64_t number) {
  PutVarint(out, (static_cast<uint64_t>(number) << 1) ^ static_cast<uint64_t>(number >> 63));
}

inline void PutAvroBytes(std::string& out, std::string_view bytes) {
  PutAvroLong(out, std::ssize(bytes));
  out.append(bytes);
}

inline int64_t GetAvroLong(ByteReader& in) {
  const uint64_t bits = in.Varint();
  return static_cast<int64_t>((bits >> 1) ^ -(bits & 1));
}

inline std::string_view GetAvroBytes(ByteReader& in) { return in.Take(GetAvroLong(in)); }

// Starts the next block of an array or a map, and returns how many items it has. Zero means that
// the array or map has ended.
inline uint64_t GetAvroBlockCount(ByteReader& in) {
  const int64_t count = GetAvroLong(in);
  if (count >= 0) return count;
  // A negative count is followed by the block's size in bytes.
  GetAvroLong(in);
  return -static_cast<uint64_t>(count);
}

// Turns a field's default, as a schema's JSON has it, into Avro's binary encoding. None if it is
// not a value of the type. A union takes it in the first branch that can, and a record's missing
// members get their own defaults.
std::optional<std::string> EncodeAvroDefault(const AvroType& type, const Json& value);

// Appends a value that was built in memory, and throws if it is not of the type. The rules are
// those of a default, except that bytes are JSON's binary values, a missing member without a
// default is null, a null array is empty, and the size has no limit.
void PutAvroValue(std::string& out, const AvroType& type, const Json& value);

}  // namespace freshet
