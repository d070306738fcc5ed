#pragma once

#include "lake/json.h"
#include "lake/lake_table.h"

// The actions of Delta's log, for a table and for its files.
namespace freshet::delta {

// Why the format cannot hold a column or member, if so.
std::string Refuse(const Field& field);

// The protocol that the table needs in place of `current`, or null if that will do.
Json NextProtocol(const Json& current, const TableInfo& table);
// Fails if a writer would have to do what we do not.
Status CheckProtocol(const Json& protocol, const std::string& location);
Json NewMetadata(const TableInfo& table, const Properties& configuration);
// A property of the table, or null.
const Json& PropertyOf(const Json& metadata, const std::string& name);
// Moves `expiry` back as far as the table's own retention asks.
Timestamp Retain(const Json& metadata, Timestamp expiry);
// Each column's name, and its type.
std::vector<std::pair<std::string, std::string>> DescribeColumns(const Json& metadata);

// Of a file that has just been written.
Json AddOf(const DataFile& file, const TableInfo& table, const std::string& location);
DataFile FileOf(const Json& add, const TableInfo& table, const std::string& location);

// Progress is kept as transaction identifiers, which every engine's checkpoints carry on. These are
// their names with their numbers.
using Identifiers = std::map<std::string, int64_t>;
constexpr std::string_view kIdentifierPrefix = "freshet/";
// `version` is that of the commit.
Identifiers IdentifiersOf(const Progress& progress, int64_t version);
Result<Progress> ProgressOf(const Identifiers& identifiers);

}  // namespace freshet::delta
