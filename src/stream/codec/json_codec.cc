#include <boost/algorithm/string/predicate.hpp>

#include "sql/json_text.h"
#include "sql/text/json_values.h"
#include "sql/text/loose_names.h"
#include "sql/text/value_texts.h"
#include "stream/codec/codec.h"
#include "stream/options.h"

namespace freshet::stream {
namespace {

namespace ondemand = simdjson::ondemand;

class JsonDecoder final : public Decoder {
 public:
  explicit JsonDecoder(const Content& content)
      : fields_(content.fields),
        may_be_bare_(content.side == Side::kKey && fields_.size() == 1),
        reader_({.nested_format = content.nested_format, .from_messages = true}),
        set_exactly_(fields_.size(), -1),
        set_loosely_(fields_.size(), -1) {}

  Status Decode(std::string_view bytes, std::span<Value> values, Arena& arena) override try {
    // A JSON Schema serializer puts its frame in front.
    if (bytes.size() > kFrameBytes && SchemaIdOf(bytes) &&
        (bytes[kFrameBytes] == '{' || bytes[kFrameBytes] == '"'))
      bytes.remove_prefix(kFrameBytes);
    reader_.Clear();
    const std::string_view text = TrimBlanks(bytes);
    if (may_be_bare_ && !text.starts_with('{') && !text.starts_with('"')) {
      values[0] = arena.Keep(TRY(reader_.Read(fields_[0].type, JsonKind::kOther, bytes)));
      return {};
    }
    if (padded_.size() < text.size() + simdjson::SIMDJSON_PADDING)
      padded_.resize(text.size() + simdjson::SIMDJSON_PADDING);
    text.copy(padded_.data(), text.size());
    ondemand::document document = parser_.iterate(padded_.data(), text.size(), padded_.size());
    if (may_be_bare_ && text.starts_with('"')) {
      values[0] =
          arena.Keep(TRY(reader_.Read(fields_[0].type, JsonKind::kString, document.get_string())));
      return {};
    }
    if (document.type() != ondemand::json_type::object)
      return Fail(Errc::kMalformed, "it is not a JSON object");
    TRY(ReadMembers(document.get_object(), values, arena));
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
    return {};
  } catch (const simdjson::simdjson_error& error) {
    return Fail(Errc::kMalformed, "it is not valid JSON: {}", error.what());
  }

 private:
  Status ReadMembers(ondemand::object object, std::span<Value> values, Arena& arena) {
    ++count_;
    size_t index = 0;
    // The faults of members in another letter case, which the exact name may yet replace.
    std::map<size_t, Error> loose_faults;
    for (ondemand::field member : object) {
      std::string_view key = member.escaped_key();
      if (key.contains('\\')) key = member.unescaped_key();
      const MemberIndex::Match match = members_.Find(index++, key);
      if (!match.field || (!match.exact && set_exactly_[*match.field] == count_)) continue;
      if (match.exact) {
        set_exactly_[*match.field] = count_;
        loose_faults.erase(*match.field);
      } else if (std::exchange(set_loosely_[*match.field], count_) == count_) {
        loose_faults[*match.field] = {
            Errc::kMalformed,
            "several members have its name in other letter cases, and none has it exactly"};
      }
      const Field& field = fields_[*match.field];
      ondemand::value given = member.value();
      if (int64_t number = 0;
          field.type.kind == TypeKind::kBigInt && given.get(number) == simdjson::SUCCESS) {
        values[*match.field] = Value::Number(number);
      } else if (field.type.kind == TypeKind::kString &&
                 given.type() == ondemand::json_type::string) {
        values[*match.field] = Value::Bytes(arena.Keep(given.get_string().value()));
      } else {
        const Result<Value> value = reader_.Read(field.type, given);
        if (!value && match.exact) return InColumn(field, value.error());
        if (!value) loose_faults.emplace(*match.field, value.error());
        values[*match.field] = arena.Keep(value.value_or(Value()));
      }
    }
    if (loose_faults.empty()) return {};
    return InColumn(fields_[loose_faults.begin()->first], loose_faults.begin()->second);
  }

  const std::vector<Field> fields_;
  const bool may_be_bare_;
  JsonValueReader reader_;
  ondemand::parser parser_;
  std::string padded_;
  MemberIndex members_{fields_, FindField};
  int64_t count_ = 0;
  std::vector<int64_t> set_exactly_;  // The last record that spelled each field as it is declared.
  std::vector<int64_t> set_loosely_;  // The last that spelled it in another letter case.
};

class JsonEncoder final : public Encoder {
 public:
  explicit JsonEncoder(const Content& content)
      : fields_(content.fields),
        bare_(content.side == Side::kKey && content.relation.key_type &&
              content.relation.key_type->kind != TypeKind::kRow),
        style_{content.nested_format,
               boost::iequals(TextOf(content.relation.options, "timestamp.format"), "iso8601")} {
    for (const Field& field : fields_) {
      std::string& opening = openings_.emplace_back(openings_.empty() ? "{" : ",");
      AppendJsonString(field.name, opening);
      opening += ':';
    }
  }

  Status Encode(std::span<const Value> values, std::string& out) override {
    if (bare_) return AppendJson(fields_[0].type, values[0], style_, out);
    for (size_t i = 0; i < fields_.size(); ++i) {
      out += openings_[i];
      TRY(AppendJson(fields_[i].type, values[i], style_, out));
    }
    out += '}';
    return {};
  }

 private:
  const std::vector<Field> fields_;
  const bool bare_;
  const TextStyle style_;
  std::vector<std::string> openings_;
};

}  // namespace

std::unique_ptr<Decoder> NewJsonDecoder(const Content& content) {
  return std::make_unique<JsonDecoder>(content);
}
std::unique_ptr<Encoder> NewJsonEncoder(const Content& content) {
  return std::make_unique<JsonEncoder>(content);
}

}  // namespace freshet::stream
