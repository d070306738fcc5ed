#pragma once

#include <vector>

#include "format/avro/schema.h"
#include "lake/json.h"

// Avro's container files, with records as JSON values: bytes are binary, and a union is its value.
namespace freshet {

// The records follow the rules of PutAvroValue(). It throws if one does not fit the schema.
std::string WriteAvro(const Json& schema, const std::vector<Json>& records,
                      Properties metadata = {});

// By the file's own schema. A field whose "field-id" is one of `known`'s gets the name that it has
// there.
Result<std::vector<Json>> ReadAvro(std::string_view file, const Json& known = {});

}  // namespace freshet
