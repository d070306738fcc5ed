#pragma once

#include "catalog/alteration.h"
#include "sql/parser.h"

// Tables as Flink SQL spells them for Fluss, with Doris's clauses for the same things.
namespace freshet {

Result<DataType> ParseType(Parser& parser);
// What follows a new table's name, as far as AS or the end. Its options are yet to be applied.
Result<TableDescriptor> ParseTableDefinition(Parser& parser, Properties& options);
Result<Field> ParseColumn(Parser& parser, bool& in_key);

// Moves what WITH says to its places in the table, which has its columns by now.
Status ApplyOptions(Properties options, TableDescriptor& table);

// The statement that would make the table.
std::string ToCreateStatement(const TablePath& path, const TableDescriptor& table);

}  // namespace freshet
