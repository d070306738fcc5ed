#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/settings.h"
#include "catalog/entries.h"
#include "catalog/table_options.h"
#include "format/table_descriptor.h"

namespace freshet {

// Checks a new database name, table name or partition value. `what` says which, and a bad one fails
// with `code`.
Status CheckName(std::string_view what, std::string_view name, Errc code);

// Checks a new table, fills in its defaults and returns its options.
Result<TableOptions> CompleteTable(TableDescriptor& table, const Settings& settings);

// Tiering follows only first generations, so a table with a lake table can have no other.
Status CheckLakeHasFirstGenerations(const TableInfo& table);

}  // namespace freshet
