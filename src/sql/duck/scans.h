#pragma once

#include <duckdb/common/file_system.hpp>
#include <duckdb/function/table_function.hpp>

#include "sql/duck/query.h"

// The two table functions, whose argument is the number of a query's source.
namespace freshet {

constexpr auto kRowsetFunction = "freshet_rowsets";
constexpr auto kTailFunction = "freshet_tail";
constexpr auto kFileScheme = "freshet://";

// DuckDB's own scan of Parquet, over the source's files and without their hidden rows.
duckdb::TableFunction MakeRowsetFunction(duckdb::TableFunction parquet_scan);
// By which that reads them. The disk outlives it.
duckdb::unique_ptr<duckdb::FileSystem> MakeRowsetFileSystem(Disk& disk);
// The rows that are in no rowset: those of the lake, and of the logs' tails.
duckdb::TableFunction MakeTailFunction();

// For each of the partitions, whether it can have rows that pass the filters. `columns` are
// the positions in the source of those that the filters refer to.
std::vector<bool> MatchPartitions(
    duckdb::ClientContext& context, const Source& source,
    std::span<const std::vector<std::string>* const> partitions,
    const duckdb::vector<duckdb::ColumnIndex>& columns,
    const duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>& filters);

}  // namespace freshet
