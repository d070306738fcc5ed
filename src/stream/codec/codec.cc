#include "stream/codec/codec.h"

#include "stream/codec/avro_codec.h"
#include "stream/codec/registry.h"

namespace freshet::stream {
namespace {

Result<std::unique_ptr<Encoder>> OpenAvroEncoder(const Context& context, const Content& content) {
  const auto registry = TRY(Registry::Open(context, content.relation.store));
  // Another schema would give a key other bytes than other producers give it.
  std::optional<Registry::Version> version = TRY(registry->Latest(content.subject()));
  if (!version || !AvroFits(*version->schema, content.fields))
    version = TRY(registry->Register(content.subject(),
                                     TRY(AvroSchemaFor(content.fields, content.side_name()))));
  return NewAvroEncoder(content, version->id, version->schema);
}

}  // namespace

Status CheckContent(const Context& context, const Content& content) {
  if (content.format() == Format::kPrimitive) return CheckPrimitive(content);
  if (content.format() == Format::kAvro) TRY(Registry::Open(context, content.relation.store));
  return {};
}

Result<std::unique_ptr<Decoder>> OpenDecoder(const Context& context, const Content& content) {
  TRY(CheckContent(context, content));
  if (content.format() == Format::kJson) return NewJsonDecoder(content);
  if (content.format() == Format::kPrimitive) return NewPrimitiveDecoder(content);
  const std::shared_ptr registry = TRY(Registry::Open(context, content.relation.store));
  return NewAvroDecoder(
      content, [registry](int32_t id) { return registry->Find(id); },
      [registry, subject = content.subject()] { return registry->Versions(subject); });
}

Result<std::unique_ptr<Encoder>> OpenEncoder(const Context& context, const Content& content) {
  TRY(CheckContent(context, content));
  if (content.format() == Format::kAvro) return OpenAvroEncoder(context, content);
  return content.format() == Format::kJson ? NewJsonEncoder(content) : NewPrimitiveEncoder(content);
}

}  // namespace freshet::stream
