#pragma once

#include <vector>

#include "base/bytes.h"
#include "format/types.h"
#include "lake/json.h"

// Avro's container files, with records as JSON values: bytes are binary, and a union is its value.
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

// A member that a record lacks is null. A union is of null and one other type. It throws if a
// record does not fit the schema.
std::string WriteAvro(const Json& schema, const std::vector<Json>& records,
                      Properties metadata = {});

// By the file's own schema. A field whose "field-id" is one of `known`'s gets the name that it has
// there.
Result<std::vector<Json>> ReadAvro(std::string_view file, const Json& known = {});

// A record's schema from pairs of a name and a type, and perhaps a field id as a third.
Json AvroRecord(const std::string& name, const std::vector<Json>& fields);
inline Json AvroOptional(const Json& type) { return Json::array({"null", type}); }
inline Json AvroArray(const Json& items) { return {{"type", "array"}, {"items", items}}; }
bool IsAvroName(std::string_view name);

}  // namespace freshet
