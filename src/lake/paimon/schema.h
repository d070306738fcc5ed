#pragma once

#include "lake/json.h"
#include "lake/lake_table.h"

// Paimon's schema files.
namespace freshet::paimon {

// The first schema of a table.
Json NewSchema(const TableInfo& table, const Properties& options);
// The next schema, with the table's columns from the `known`th on.
Json AddColumns(Json schema, const TableInfo& table, size_t known);

// Each column's name, and its type without ids.
std::vector<std::pair<std::string, std::string>> DescribeColumns(const Json& schema);
// Whether they have the same keys, partitions and buckets.
bool HaveSameLayout(const Json& schema, const Json& other);
// Fails for an option under which our files would be misread.
Status CheckOptions(const Json& schema);

}  // namespace freshet::paimon
