#pragma once

#include "lake/json.h"
#include "lake/lake_table.h"

// Iceberg's table metadata, in format version 2. It is changed by the updates of the REST protocol,
// whichever catalog has it.
namespace freshet::iceberg {

Json NewMetadata(const TableInfo& table, const std::string& location, Properties properties);
// The metadata after those updates.
Json Apply(Json metadata, const Json& updates);

const Json& CurrentSchema(const Json& metadata);
const Json& DefaultSpec(const Json& metadata);
// Null if there is none.
const Json& CurrentSnapshot(const Json& metadata);

// Each column's name, and its type without ids.
std::vector<std::pair<std::string, std::string>> DescribeColumns(const Json& metadata);
// The partition fields' transforms and the key, by their columns' names.
std::string DescribeLayout(const Json& metadata);
// The updates that add the table's columns from the `known`th on.
Json AddColumns(const Json& metadata, const TableInfo& table, size_t known);
// The lake's columns with the ids that the current schema gives them, as far as it has them.
std::vector<Field> ColumnsWithIds(const Json& metadata, const TableInfo& table);
std::string TypeName(const DataType& type);

// False if the table's properties say that something else, such as a tag of Nessie's, may need the
// snapshots and files that its metadata no longer has.
bool MayCollectGarbage(const Json& metadata);
// The ids of the snapshots that no branch, tag or property retains, and that were replaced before
// `expiry` or are too many.
std::vector<int64_t> ExpiredSnapshots(const Json& metadata, Timestamp expiry);

}  // namespace freshet::iceberg
