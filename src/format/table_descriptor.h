#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "format/schema.h"

namespace freshet {

using Properties = std::map<std::string, std::string>;

// A table as its creator describes it.
struct TableDescriptor {
  Schema schema;
  std::optional<std::string> comment;
  std::vector<std::string> partition_key;
  std::vector<std::string> bucket_key;
  std::optional<int32_t> bucket_count;
  Properties properties;
  Properties custom_properties;
};

struct DatabaseDescriptor {
  std::optional<std::string> comment;
  Properties custom_properties;
};

// Fluss's JSON for these. Parsing checks the shape and each type; the catalog checks the rest.
Result<TableDescriptor> ParseTableDescriptor(std::string_view json);
Result<DatabaseDescriptor> ParseDatabaseDescriptor(std::string_view json);
std::string ToJson(const TableDescriptor& table);
std::string ToJson(const DatabaseDescriptor& database);
std::string ToJson(const Schema& schema);

}  // namespace freshet
