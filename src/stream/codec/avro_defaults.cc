#include "stream/codec/avro_defaults.h"

#include <boost/locale/encoding_utf.hpp>
#include <ranges>

#include "lake/avro.h"

namespace freshet::stream {
namespace {

class DefaultEncoder {
 public:
  // After a false, `out` may have gained a part of the value.
  bool Write(const AvroType& type, const Json& value, int depth) {
    using enum AvroType::Kind;
    if (++depth > AvroSchema::kMaxDepth || --steps_left_ < 0 || out.size() > kMaxBytes)
      return false;
    switch (type.kind) {
      case kUnion:
        return WriteUnion(type, value, depth);
      case kRecord:
        return value.is_object() && WriteRecord(type, value, depth);
      case kArray:
        return value.is_array() && WriteList(type, value, depth);
      case kMap:
        return value.is_object() && WriteList(type, value, depth);
      case kNull:
        return value.is_null();
      default:
        return type.kind >= kBytes ? value.is_string() && WriteText(type, value.get<std::string>())
                                   : WriteNumber(type, value);
    }
  }

  std::string out;

 private:
  // Unions within records could otherwise take exponential time, and nested defaults such room.
  static constexpr int kMaxSteps = 100'000;
  static constexpr size_t kMaxBytes = 1 << 20;

  bool WriteUnion(const AvroType& type, const Json& value, int depth) {
    const size_t start = out.size();
    for (int64_t index = 0; index < std::ssize(type.children); ++index) {
      PutAvroLong(out, index);
      if (Write(*type.children[index], value, depth)) return true;
      out.resize(start);
    }
    return false;
  }

  bool WriteRecord(const AvroType& type, const Json& value, int depth) {
    for (const auto& [name, child, fallback] :
         std::views::zip(type.names, type.children, type.defaults)) {
      if (value.contains(name) ? !Write(*child, value.at(name), depth) : !fallback) return false;
      if (!value.contains(name)) out += *fallback;
    }
    return out.size() <= kMaxBytes;
  }

  bool WriteList(const AvroType& type, const Json& value, int depth) {
    if (!value.empty()) PutAvroLong(out, static_cast<int64_t>(value.size()));
    for (const auto& item : value.items()) {
      if (value.is_object()) PutAvroBytes(out, item.key());
      if (!Write(*type.children[0], item.value(), depth)) return false;
    }
    PutAvroLong(out, 0);
    return true;
  }

  bool WriteNumber(const AvroType& type, const Json& value) {
    using enum AvroType::Kind;
    if (type.kind == kBoolean ? !value.is_boolean() : !value.is_number()) return false;
    if (type.kind == kBoolean) {
      out += value.get<bool>() ? '\1' : '\0';
    } else if (type.kind == kFloat) {
      Put<float>(out, value.get<float>());
    } else if (type.kind == kDouble) {
      Put<double>(out, value.get<double>());
    } else if (value.is_number_integer() &&
               (type.kind == kLong || std::in_range<int32_t>(value.get<int64_t>()))) {
      PutAvroLong(out, value.get<int64_t>());
    } else {
      return false;
    }
    return true;
  }

  bool WriteText(const AvroType& type, const std::string& text) {
    using enum AvroType::Kind;
    if (type.kind == kString) return PutAvroBytes(out, text), true;
    if (type.kind == kEnum) {
      const auto symbol = std::ranges::find(type.names, text);
      PutAvroLong(out, symbol - type.names.begin());
      return symbol != type.names.end();
    }
    // Each character stands for one byte.
    std::string bytes;
    for (const char32_t character : boost::locale::conv::utf_to_utf<char32_t>(text)) {
      if (character > UINT8_MAX) return false;
      bytes += static_cast<char>(character);
    }
    if (type.kind == kBytes) return PutAvroBytes(out, bytes), true;
    out += bytes;
    return bytes.size() == type.size;
  }

  int steps_left_ = kMaxSteps;
};

}  // namespace

std::optional<std::string> EncodeAvroDefault(const AvroType& type, const Json& value) {
  DefaultEncoder encoder;
  if (!encoder.Write(type, value, 0)) return std::nullopt;
  return std::move(encoder.out);
}

}  // namespace freshet::stream
