#pragma once

#include "lake/json.h"
#include "lake/lake_table.h"

// What Hudi's files say of a table: table version 6, copy on write, without meta fields.
namespace freshet::hudi {

// Why the format cannot hold a column or member, if so.
std::string Refuse(const Field& field);

Json AvroSchema(const TableInfo& table);
// Each column's name, and its type.
std::vector<std::pair<std::string, std::string>> DescribeColumns(const Json& schema);
// The text of hoodie.properties.
std::string TableProperties(const TableInfo& table);

// An instant is a time in UTC, as 17 digits.
std::string InstantAt(Timestamp time);
Timestamp TimeOf(const std::string& instant);

// A base file is <file id>_<write token>_<instant>.parquet.
inline std::string FileIdOf(std::string_view path) {
  const std::string name = BaseName(path);
  return name.substr(0, name.find('_'));
}

}  // namespace freshet::hudi
