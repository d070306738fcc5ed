#pragma once

#include "sql/duck/query.h"

// A rollup's SQL has the names of one version of its table's schema. Through that version they
// stand for the columns' ids, whatever has been renamed, dropped or added since.
namespace freshet {

// The rollup with its groups, measures and conditions in the table's current names. Fails with
// kMalformed if it uses a column that has been dropped. It may throw, as DuckDB's parser does.
Result<std::shared_ptr<const Rollup>> InCurrentNames(std::shared_ptr<const Rollup> rollup,
                                                     const Table& table);

// The names that the rollup's query has for the source's columns. Empty if the source has every
// column of the rollup's schema under the same name.
Result<duckdb::vector<std::string>> NamesInQuery(const Rollup& rollup, const Source& source);

}  // namespace freshet
