#include "format/encodings.h"

#include "base/units.h"

namespace freshet {

Result<Encodings> ParseEncodings(const Properties& properties) {
  const auto number = [](int64_t max) {
    return [max](std::string_view text) { return ParseInteger(text, 1, max); };
  };
  Encodings encodings;
  const auto read = [&]<typename T>(const char* name, T& into, const auto& parse) -> Status {
    const auto found = properties.find(name);
    if (found == properties.end()) return {};
    const auto value = parse(found->second);
    if (!value) {
      return Fail(Errc::kInvalidConfig, "table property '{}': {}", name, value.error().message);
    }
    into = static_cast<T>(*value);
    return {};
  };
  const auto choose = [&](const char* name, auto& into,
                          std::initializer_list<std::string_view> words) {
    return read(name, into, [&](std::string_view text) { return ParseChoice(text, words); });
  };
  TRY(choose("table.log.format", encodings.log_format, {"arrow", "indexed", "compacted"}));
  TRY(choose("table.kv.format", encodings.kv_format, {"compacted", "indexed"}));
  TRY(choose("table.log.arrow.compression.type", encodings.compression.codec,
             {"none", "lz4_frame", "zstd"}));
  TRY(choose("table.datalake.format", encodings.lake, {"paimon", "iceberg", "lance", "hudi"}));
  TRY(read("table.log.arrow.compression.zstd.level", encodings.compression.zstd_level, number(22)));
  TRY(read("table.kv.format-version", encodings.kv_version, number(2)));
  return encodings;
}

}  // namespace freshet
