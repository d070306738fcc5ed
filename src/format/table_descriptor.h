#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "format/schema.h"

namespace freshet {

// A table as its creator describes it.
constexpr auto kDefaultDatabase = "fluss";

struct TableDescriptor {
  Schema schema;
  std::optional<std::string> comment;
  std::vector<std::string> partition_key;
  std::vector<std::string> bucket_key;
  std::optional<int32_t> bucket_count;
  Properties properties;
  Properties custom_properties;
};

// The primary key without the columns of the partition key.
std::vector<std::string> StoredKeyNames(const TableDescriptor& table);

struct DatabaseDescriptor {
  std::optional<std::string> comment;
  Properties custom_properties;
};

// Fluss's JSON for these. Parsing checks the shape and each type; the catalog checks the rest.
Result<TableDescriptor> ParseTableDescriptor(std::string_view json);
Result<DatabaseDescriptor> ParseDatabaseDescriptor(std::string_view json);
Result<Schema> ParseSchema(std::string_view json);
std::string ToJson(const TableDescriptor& table);
std::string ToJson(const DatabaseDescriptor& database);
std::string ToJson(const Schema& schema);
std::string ToJson(const DataType& type);

// Appends a column whose type is in JSON, and gives it and its fields new ids.
Status AddColumn(Schema& schema, Field column, std::string_view type_json);

}  // namespace freshet
