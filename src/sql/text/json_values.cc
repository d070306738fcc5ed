#include "sql/text/json_values.h"

#include <arrow/util/base64.h>

#include "base/units.h"
#include "format/arrays.h"
#include "format/row.h"
#include "sql/text/loose_names.h"

namespace freshet {
namespace {

namespace ondemand = simdjson::ondemand;
using ondemand::json_type;

// From 1973 to 5138. Other numbers are more likely seconds or microseconds.
constexpr int64_t kLeastMillis = 100'000'000'000;
constexpr int64_t kMostMillis = kLeastMillis * 1000;

}  // namespace

Result<Value> JsonValueReader::Read(const DataType& type, ondemand::value value) {
  const json_type wanted = type.kind == TypeKind::kArray ? json_type::array : json_type::object;
  if (!type.nested() || value.type() != wanted) {
    const auto [kind, text] = ReadJsonScalar(value);
    return Read(type, kind, text);
  }
  std::string bytes =
      TRY(type.kind == TypeKind::kRow ? ReadRow(type, value) : ReadList(type, value));
  return Value::Bytes(spaces_.emplace_back(std::move(bytes)));
}

Result<Value> JsonValueReader::Read(const DataType& type, JsonKind kind, std::string_view text) {
  if (kind == JsonKind::kNull) return Value();
  if (type.nested())
    return Fail(Errc::kMalformed, "{:?} is not a JSON {}", FirstCharacters(text, 80),
                type.kind == TypeKind::kArray ? "array" : "object");
  const bool binary = type.kind == TypeKind::kBytes || type.kind == TypeKind::kBinary;
  if (rules_.from_messages && binary) {
    const std::string& bytes = spaces_.emplace_back(arrow::util::base64_decode(text));
    // The decoder stops at what it does not know.
    if (bytes.size() != (text.find_last_not_of('=') + 1) * 3 / 4 || kind != JsonKind::kString)
      return Fail(Errc::kMalformed, "{:?} is not base64", FirstCharacters(text, 80));
    text = bytes;
  }
  if (rules_.from_messages && IsTimestamp(type) && kind == JsonKind::kOther) {
    if (const auto millis = ParseInteger(text, kLeastMillis, kMostMillis))
      return TimeValue(type, __int128{*millis} * kNanosPerMilli);
    return Fail(
        Errc::kMalformed,
        "{:?} is no likely count of milliseconds since 1970; read it as a number, and convert that",
        FirstCharacters(text, 80));
  }
  std::string unused;
  return ConvertText(type, text, rules_,
                     IsWideDecimal(type) || binary ? spaces_.emplace_back() : unused);
}

Result<std::string> JsonValueReader::ReadList(const DataType& type, ondemand::value value) {
  const DataType& element = type.children.back().type;
  std::vector<Value> keys;
  std::vector<Value> values;
  if (type.kind == TypeKind::kArray) {
    for (const ondemand::value item : value.get_array()) values.push_back(TRY(Read(element, item)));
    return EncodeArray(element, values);
  }
  for (ondemand::field member : value.get_object()) {
    keys.push_back(TRY(Read(type.children[0].type, JsonKind::kString, member.unescaped_key())));
    values.push_back(TRY(Read(element, member.value())));
  }
  return EncodeMap(EncodeArray(type.children[0].type, keys), EncodeArray(element, values));
}

Result<std::string> JsonValueReader::ReadRow(const DataType& type, ondemand::value value) {
  const std::vector<Field>& fields = type.children;
  const auto unknown = [&](std::string_view key) -> Status {
    if (rules_.from_messages) return {};
    return Fail(Errc::kMalformed, "{} has no field {:.80?}", ToString(type), key);
  };
  std::vector<Value> values(fields.size());
  std::vector<std::pair<size_t, std::string_view>> loose_keys;
  MemberChoice choice(fields);
  for (ondemand::field member : value.get_object()) {
    const std::string_view key = member.unescaped_key();
    const std::optional<size_t> field = FindLoosely(fields, key);
    if (!field) {
      TRY(unknown(key));
      continue;
    }
    const bool exact = fields[*field].name == key;
    if (!exact) loose_keys.emplace_back(*field, key);
    TRY(choice.Offer(*field, exact, [&] -> Status {
      values[*field] = TRY(Read(fields[*field].type, member.value()));
      return {};
    }));
  }
  for (const auto& [field, key] : loose_keys) {
    if (choice.HasExact(field)) TRY(unknown(key));
  }
  TRY(choice.Finish());
  std::string bytes;
  EncodeRow(rules_.nested_format, type.children, values, bytes);
  return bytes;
}

Result<Value> ConvertJson(const DataType& type, std::string_view text, const TextRules& rules,
                          std::string& space) try {
  thread_local ondemand::parser parser;
  const simdjson::padded_string padded(text);
  ondemand::document document = parser.iterate(padded);
  JsonValueReader reader(rules);
  space = TRY(reader.Read(type, document.get_value())).bytes;
  if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
  return Value::Bytes(space);
} catch (const simdjson::simdjson_error&) {
  return Fail(Errc::kMalformed, "{:?} is not the JSON of {}", FirstCharacters(text, 80),
              ToString(type));
}

}  // namespace freshet
