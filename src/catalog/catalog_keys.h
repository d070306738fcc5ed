#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "base/ids.h"

// The keys under which the catalog is stored.
namespace freshet::catalog_keys {

constexpr auto kCatalogPrefix = "catalog/";
constexpr auto kVersionKey = "catalog/version";
constexpr auto kNextIdKey = "catalog/next_id";
constexpr auto kNextWriterKey = "catalog/next_writer";
constexpr auto kDatabases = "catalog/database/";
constexpr auto kTables = "catalog/table/";
constexpr auto kSchemas = "catalog/schema/";
constexpr auto kPartitions = "catalog/partition/";
constexpr auto kClosedPartitions = "catalog/closed/";
constexpr auto kAutoIncrements = "catalog/auto_increment/";

std::string Key(std::string_view kind, const auto& id) { return fmt::format("{}{}", kind, id); }
inline std::string SchemaKey(TableId table, SchemaId schema) {
  return fmt::format("{}{}/{}", kSchemas, table, schema);
}

}  // namespace freshet::catalog_keys
