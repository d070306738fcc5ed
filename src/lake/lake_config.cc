#include "lake/lake_config.h"

#include <filesystem>

#include "base/units.h"
#include "lake/store/store.h"

namespace freshet {

Result<LakeConfig> LakeConfig::Parse(const std::string& format, Properties settings) {
  const auto given = [&](const char* name) {
    return settings.contains(name) ? settings.at(name) : "";
  };
  const auto wrong = [&](std::string_view name, std::string_view why) {
    return Fail(Errc::kInvalidConfig, "setting 'datalake.{}.{}': {}", format, name, why);
  };
  LakeConfig config{.format = format, .warehouse = given("warehouse"), .uri = given("uri")};
  // Fluss's settings for Iceberg and Hudi have their own names for these.
  if (config.warehouse.empty()) config.warehouse = given("catalog.path");
  for (const char* name : {"mode", "type", "metastore"}) {
    if (!settings.contains(name)) continue;
    const Result<size_t> choice =
        ParseChoice(given(name), {"filesystem", "hive", "rest", "hadoop", "hms", "dfs"});
    if (!choice || (*choice == 2 && format != "iceberg"))
      return wrong(name, format == "iceberg" ? "expected filesystem, hive or rest"
                                             : "expected filesystem or hive");
    config.metastore = *choice == 5 ? Metastore::kFilesystem : static_cast<Metastore>(*choice % 3);
  }
  if (config.uri.contains('@')) return wrong("uri", "it cannot hold a login");
  if (config.metastore == Metastore::kHive && !config.uri.starts_with("thrift://"))
    return wrong("uri", "a Hive metastore needs thrift://host:port");
  if (config.metastore == Metastore::kRest && !config.uri.starts_with("http"))
    return wrong("uri", "a REST catalog needs its http:// or https:// address");

  // A REST catalog's warehouse is a name of its own choosing.
  if (config.metastore != Metastore::kRest) {
    if (config.warehouse.empty()) return wrong("warehouse", "it is needed");
    if (const auto store = FileStore::For(config.warehouse, settings, {}); !store)
      return wrong("warehouse", store.error().message);
    if (std::error_code error; UriParts(config.warehouse).scheme.empty())
      config.warehouse = std::filesystem::absolute(config.warehouse, error).lexically_normal();
    while (config.warehouse.ends_with('/')) config.warehouse.pop_back();
  }
  config.settings = std::move(settings);
  return config;
}

}  // namespace freshet
