#pragma once

#include <optional>

#include "base/json.h"
#include "stream/codec/avro_schema.h"

namespace freshet::stream {

// Turns a field's default, as a schema's JSON has it, into Avro's binary encoding. None if it is
// not a value of the type. A union takes it in the first branch that can, and a record's missing
// members get their own defaults.
std::optional<std::string> EncodeAvroDefault(const AvroType& type, const Json& value);

}  // namespace freshet::stream
