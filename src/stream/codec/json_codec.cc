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
        reader_({.nested_format = content.nested_format, .from_messages = true}) {}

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
    choice_.Clear();
    for (size_t index = 0; ondemand::field member : object) {
      std::string_view key = member.escaped_key();
      if (key.contains('\\')) key = member.unescaped_key();
      const auto [field, exact] = members_.Find(index++, key);
      if (!field) continue;
      TRY(choice_.Offer(*field, exact, [&] {
        return ReadMember(fields_[*field], member.value(), values[*field], arena);
      }));
    }
    return choice_.Finish();
  }

  Status ReadMember(const Field& field, ondemand::value given, Value& value, Arena& arena) {
    if (int64_t number = 0;
        field.type.kind == TypeKind::kBigInt && given.get(number) == simdjson::SUCCESS) {
      value = Value::Number(number);
    } else if (field.type.kind == TypeKind::kString &&
               given.type() == ondemand::json_type::string) {
      value = Value::Bytes(arena.Keep(given.get_string().value()));
    } else {
      const Result<Value> read = reader_.Read(field.type, given);
      if (!read) return InColumn(field, read.error());
      value = arena.Keep(*read);
    }
    return {};
  }

  const std::vector<Field> fields_;
  const bool may_be_bare_;
  JsonValueReader reader_;
  ondemand::parser parser_;
  std::string padded_;
  MemberIndex members_{fields_, FindField};
  MemberChoice choice_{fields_};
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
