#include "stream/record_text.h"

#include <fmt/ranges.h>

#include "format/row.h"
#include "sql/text/value_texts.h"

namespace freshet::stream {

RecordText::RecordText(const Context& context, const Relation& relation)
    : relation_(relation),
      registry_(relation.in_topic() ? Registry::Open(context, relation.store).value_or(nullptr)
                                    : nullptr) {}

Result<std::string> RecordText::Decode(Side side, std::string_view bytes) {
  Content content{relation_, side,
                  side == Side::kKey ? relation_.KeyFields() : relation_.schema.columns};
  std::unique_ptr<Decoder> decoder;
  bool bare = content.format() == Format::kPrimitive && CheckPrimitive(content);
  if (bare) {
    decoder = NewPrimitiveDecoder(content);
  } else if (const std::optional<int32_t> id = SchemaIdOf(bytes); id && registry_) {
    const Result<AvroSchemaPtr> schema = registry_->Find(*id);
    // One that does not answer would be waited for at each record.
    if (!schema && !IsRecordFault(schema.error())) registry_.reset();
    content.fields = TRY(TRY(auto(schema))->Columns());
    bare = (*schema)->root().kind != AvroType::Kind::kRecord;
    decoder = NewAvroDecoder(content, [found = *schema](int32_t) { return found; });
  } else {
    return Fail(Errc::kUnsupported, "its format is not known");
  }
  Arena arena;
  std::vector<Value> values(content.fields.size());
  TRY(decoder->Decode(bytes, values, arena));
  TRY(CheckValues(content.nested_format, content.fields, values));
  if (!bare) return JsonOf(content.fields, values);
  if (content.fields[0].type.kind == TypeKind::kString) return std::string(values[0].bytes);
  std::string text;
  TRY(AppendJson(content.fields[0].type, values[0], {}, text));
  return text;
}

std::string RecordText::Of(Side side, std::string_view bytes) {
  if (Result<std::string> decoded = Decode(side, bytes)) return *std::move(decoded);
  const bool framed = SchemaIdOf(bytes) && bytes.substr(kFrameBytes).starts_with('{');
  const std::string_view text = bytes.substr(framed ? kFrameBytes : 0);
  if (!text.contains('\0') && CheckText(text)) return std::string(text);
  return fmt::format("0x{:02x}", fmt::join(std::as_bytes(std::span(bytes)), ""));
}

Result<std::string> JsonOf(std::span<const Field> fields, std::span<const Value> values) {
  std::string text;
  TRY(AppendJsonObject(fields, values, {}, text));
  return text;
}

}  // namespace freshet::stream
