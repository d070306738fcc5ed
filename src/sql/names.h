#pragma once

#include "job/backend.h"

// These take a name in another letter case where only one fits, and otherwise suggest the nearest.
namespace freshet {

Result<std::shared_ptr<const TableInfo>> FindTable(const Backend& backend, const Identity& who,
                                                   Operation operation, const TablePath& path);
// Checks a right on the table that a view or stream stands for. A refusal does not give the table's
// name away, as FindTable()'s would.
Status CheckTableBehind(const Backend& backend, const Identity& who, Operation operation,
                        const TablePath& given, const TablePath& table);
Result<size_t> FindColumn(const TableInfo& table, std::string_view name);
// Returns the name as it is if there is no such database.
std::string SpellDatabase(const Backend& backend, const std::string& name);

// The column that function_column.sequence_type adds. `*` leaves it out.
constexpr std::string_view kSequenceColumn = "__DORIS_SEQUENCE_COL__";

}  // namespace freshet
