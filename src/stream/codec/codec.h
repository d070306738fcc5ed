#pragma once

#include "stream/source.h"

// Keys and values as a topic holds them. None of these is thread-safe.
namespace freshet::stream {

enum class Side : uint8_t { kKey, kValue };

// What a relation's keys or values hold.
struct Content {
  [[nodiscard]] Format format() const {
    return side == Side::kKey ? relation.key_format : relation.value_format;
  }
  [[nodiscard]] std::string_view side_name() const { return side == Side::kKey ? "key" : "value"; }
  // Its name in a schema registry.
  [[nodiscard]] std::string subject() const {
    return fmt::format("{}-{}", relation.topic, side_name());
  }

  const Relation& relation;
  Side side;
  std::vector<Field> fields;
  RowFormat nested_format = RowFormat::kCompacted;
};

class Decoder {
 public:
  virtual ~Decoder() = default;
  // Sets the values that the bytes have, which are null before. They borrow from the bytes and the
  // arena, and are yet to be checked.
  virtual Status Decode(std::string_view bytes, std::span<Value> values, Arena& arena) = 0;
};

class Encoder {
 public:
  virtual ~Encoder() = default;
  // Appends the same bytes for the same values, in every version.
  virtual Status Encode(std::span<const Value> values, std::string& out) = 0;
  // Whether the format has no bytes for these.
  [[nodiscard]] virtual bool IsNothing(std::span<const Value> /*values*/) const { return false; }
};

// Fails unless the format can hold the fields. It asks no registry.
Status CheckContent(const Context& context, const Content& content);
Result<std::unique_ptr<Decoder>> OpenDecoder(const Context& context, const Content& content);
// For Avro, it finds or registers the schema.
Result<std::unique_ptr<Encoder>> OpenEncoder(const Context& context, const Content& content);

// The formats, which those choose among.
std::unique_ptr<Decoder> NewJsonDecoder(const Content& content);
std::unique_ptr<Encoder> NewJsonEncoder(const Content& content);
Status CheckPrimitive(const Content& content);
std::unique_ptr<Decoder> NewPrimitiveDecoder(const Content& content);
std::unique_ptr<Encoder> NewPrimitiveEncoder(const Content& content);

// Confluent's framing is a zero, and then a schema's id.
constexpr size_t kFrameBytes = 5;
inline std::optional<int32_t> SchemaIdOf(std::string_view bytes) {
  if (bytes.size() < kFrameBytes || bytes[0] != 0) return std::nullopt;
  return std::byteswap(Load<int32_t>(&bytes[1]));
}

inline std::unexpected<Error> InColumn(const Field& field, const Error& error) {
  return Fail(error.code, "column '{}': {}", field.name, error.message);
}

}  // namespace freshet::stream
