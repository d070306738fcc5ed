#pragma once

#include "format/avro/schema.h"
#include "stream/codec/codec.h"

// Single Avro values in Confluent's framing. Fields are matched by name or alias.
namespace freshet::stream {

using SchemaFinder = std::function<Result<AvroSchemaPtr>(int32_t id)>;
// Gives the versions of the content's subject, newest first.
using VersionsFinder = std::function<Result<std::vector<AvroSchemaPtr>>()>;
// `versions` is asked for aliases and defaults when a record's own schema lacks a column.
std::unique_ptr<Decoder> NewAvroDecoder(const Content& content, SchemaFinder find,
                                        VersionsFinder versions = nullptr);

// The JSON of the schema that a stream registers for records with those fields.
Result<std::string> AvroSchemaFor(std::span<const Field> fields, std::string_view name);
// Whether the schema has a place for each field, and needs nothing else.
bool AvroFits(const AvroSchema& schema, std::span<const Field> fields);
// The schema fits.
std::unique_ptr<Encoder> NewAvroEncoder(const Content& content, int32_t id, AvroSchemaPtr schema);

inline bool HasBytes(const DataType& type) {
  return type.kind >= TypeKind::kChar && type.kind <= TypeKind::kBytes;
}

}  // namespace freshet::stream
