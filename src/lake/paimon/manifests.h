#pragma once

#include "lake/json.h"
#include "lake/lake_table.h"

// The records of Paimon's manifests and manifest lists.
namespace freshet::paimon {

constexpr int kAdd = 0;
constexpr int kDelete = 1;

const Json& ManifestSchema();
const Json& ListSchema();

// Of a file that has just been written.
Result<Json> EntryOf(const DataFile& file, const TableInfo& table, const FileLayout& layout,
                     int64_t schema_id);
// Without its path. `columns` are the names in the schema that the entry has.
Result<DataFile> FileOf(const Json& entry, const TableInfo& table,
                        const std::vector<std::string>& columns);
// A list's record of a manifest with these entries.
Result<Json> Summarize(const std::string& name, int64_t bytes, const std::vector<Json>& entries,
                       const TableInfo& table, int64_t schema_id);

}  // namespace freshet::paimon
