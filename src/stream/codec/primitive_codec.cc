// One value, as Kafka's own serializers write it: text in UTF-8, and numbers big-endian.

#include <ranges>

#include "stream/codec/codec.h"

namespace freshet::stream {
namespace {

class Primitive final : public Decoder, public Encoder {
 public:
  explicit Primitive(const Content& content)
      : type_(content.fields[0].type), width_(NumberWidth(type_)) {}

  Status Decode(std::string_view bytes, std::span<Value> values, Arena& /*arena*/) override {
    if (width_ > 0 && bytes.size() != width_)
      return Fail(Errc::kMalformed, "it has {} bytes, but a primitive {} has {}", bytes.size(),
                  ToString(type_), width_);
    values[0] = width_ == 0 ? Value::Bytes(bytes)
                            : Value::Number(LoadNumber(std::string(bytes.rbegin(), bytes.rend())));
    return {};
  }

  Status Encode(std::span<const Value> values, std::string& out) override {
    out += values[0].bytes;
    for (size_t left = width_; left > 0; --left)
      out += static_cast<char>(values[0].number >> (8 * (left - 1)));
    return {};
  }

  [[nodiscard]] bool IsNothing(std::span<const Value> values) const override {
    return values[0].null;
  }

 private:
  const DataType type_;
  const size_t width_;
};

}  // namespace

Status CheckPrimitive(const Content& content) {
  if (content.fields.size() != 1)
    return Fail(Errc::kInvalidConfig,
                "a primitive {0} has one column, not {1}; set '{0}.format' to json or avro",
                content.side_name(), content.fields.size());
  if (const Field& field = content.fields[0]; field.type.kind > TypeKind::kBytes)
    return Fail(Errc::kInvalidConfig,
                "a primitive {} cannot be a {}, as '{}' is; cast it to text or a number",
                content.side_name(), ToString(field.type), field.name);
  return {};
}

std::unique_ptr<Decoder> NewPrimitiveDecoder(const Content& content) {
  return std::make_unique<Primitive>(content);
}
std::unique_ptr<Encoder> NewPrimitiveEncoder(const Content& content) {
  return std::make_unique<Primitive>(content);
}

}  // namespace freshet::stream
