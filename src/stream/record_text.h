#pragma once

#include "stream/codec/avro_codec.h"
#include "stream/codec/registry.h"

namespace freshet::stream {

// Shows a topic's keys and values to people. Not thread-safe.
class RecordText {
 public:
  // The relation outlives it, and may have no columns.
  RecordText(const Context& context, const Relation& relation);

  // Text as it is, Avro and declared numbers as JSON, and all else in hexadecimal.
  std::string Of(Side side, std::string_view bytes);

 private:
  Result<std::string> Decode(Side side, std::string_view bytes);

  const Relation& relation_;
  std::unique_ptr<Registry> registry_;
};

// Those of a table's row as a JSON object.
Result<std::string> JsonOf(std::span<const Field> fields, std::span<const Value> values);

}  // namespace freshet::stream
