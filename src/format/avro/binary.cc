#include "format/avro/binary.h"

#include <boost/locale/encoding_utf.hpp>
#include <ranges>

namespace freshet {
namespace {

class ValueEncoder {
 public:
  enum class Rules : uint8_t { kDefault, kInMemory };

  ValueEncoder(Rules rules, std::string& out) : in_memory_(rules == Rules::kInMemory), out_(out) {}

  // After a false, the output may have gained a part of the value.
  bool Write(const AvroType& type, const Json& value, int depth) {
    using enum AvroType::Kind;
    if (++depth > AvroSchema::kMaxDepth || (!in_memory_ && --steps_left_ < 0) || TooLarge())
      return false;
    switch (type.kind) {
      case kUnion:
        return WriteUnion(type, value, depth);
      case kRecord:
        return value.is_object() && WriteRecord(type, value, depth);
      case kArray:
        return (value.is_array() || (in_memory_ && value.is_null())) &&
               WriteList(type, value, depth);
      case kMap:
        return value.is_object() && WriteList(type, value, depth);
      case kNull:
        return value.is_null();
      default:
        if (in_memory_ && type.kind == kBytes) return value.is_binary() && WriteBinary(value);
        return type.kind >= kBytes
                   ? value.is_string() && WriteText(type, value.get_ref<const std::string&>())
                   : WriteNumber(type, value);
    }
  }

 private:
  // Unions within records could otherwise take exponential time, and nested defaults such room.
  static constexpr int kMaxSteps = 100'000;
  static constexpr size_t kMaxBytes = 1 << 20;

  [[nodiscard]] bool TooLarge() const { return !in_memory_ && out_.size() > kMaxBytes; }

  bool WriteUnion(const AvroType& type, const Json& value, int depth) {
    const size_t start = out_.size();
    for (int64_t index = 0; index < std::ssize(type.children); ++index) {
      PutAvroLong(out_, index);
      if (Write(*type.children[index], value, depth)) return true;
      out_.resize(start);
    }
    return false;
  }

  bool WriteRecord(const AvroType& type, const Json& value, int depth) {
    for (const auto& [name, child, fallback] :
         std::views::zip(type.names, type.children, type.defaults)) {
      if (const auto member = value.find(name); member != value.end()) {
        if (!Write(*child, *member, depth)) return false;
      } else if (fallback) {
        out_ += *fallback;
      } else if (!in_memory_ || !Write(*child, Json(), depth)) {
        return false;
      }
    }
    return !TooLarge();
  }

  bool WriteList(const AvroType& type, const Json& value, int depth) {
    if (!value.empty()) PutAvroLong(out_, static_cast<int64_t>(value.size()));
    for (const auto& item : value.items()) {
      if (value.is_object()) PutAvroBytes(out_, item.key());
      if (!Write(*type.children[0], item.value(), depth)) return false;
    }
    PutAvroLong(out_, 0);
    return true;
  }

  bool WriteNumber(const AvroType& type, const Json& value) {
    using enum AvroType::Kind;
    if (type.kind == kBoolean ? !value.is_boolean() : !value.is_number()) return false;
    if (type.kind == kBoolean) {
      out_ += value.get<bool>() ? '\1' : '\0';
    } else if (type.kind == kFloat) {
      Put<float>(out_, value.get<float>());
    } else if (type.kind == kDouble) {
      Put<double>(out_, value.get<double>());
    } else if (value.is_number_integer() &&
               (type.kind == kLong || std::in_range<int32_t>(value.get<int64_t>()))) {
      PutAvroLong(out_, value.get<int64_t>());
    } else {
      return false;
    }
    return true;
  }

  bool WriteBinary(const Json& value) {
    const Json::binary_t& bytes = value.get_binary();
    PutAvroBytes(out_, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    return true;
  }

  bool WriteText(const AvroType& type, const std::string& text) {
    using enum AvroType::Kind;
    if (type.kind == kString) return PutAvroBytes(out_, text), true;
    if (type.kind == kEnum) {
      const auto symbol = std::ranges::find(type.names, text);
      PutAvroLong(out_, symbol - type.names.begin());
      return symbol != type.names.end();
    }
    // Each character stands for one byte.
    std::string bytes;
    for (const char32_t character : boost::locale::conv::utf_to_utf<char32_t>(text)) {
      if (character > UINT8_MAX) return false;
      bytes += static_cast<char>(character);
    }
    if (type.kind == kBytes) return PutAvroBytes(out_, bytes), true;
    out_ += bytes;
    return bytes.size() == type.size;
  }

  const bool in_memory_;
  std::string& out_;
  int steps_left_ = kMaxSteps;
};

}  // namespace

std::optional<std::string> EncodeAvroDefault(const AvroType& type, const Json& value) {
  std::string out;
  if (!ValueEncoder(ValueEncoder::Rules::kDefault, out).Write(type, value, 0)) return std::nullopt;
  return out;
}

void PutAvroValue(std::string& out, const AvroType& type, const Json& value) {
  if (!ValueEncoder(ValueEncoder::Rules::kInMemory, out).Write(type, value, 0))
    throw std::invalid_argument("a record does not fit its Avro schema");
}

}  // namespace freshet
