#pragma once

#include "sql/sql.h"

// CREATE TABLE AS fills a hidden draft, which gets the table's name only once it has all rows.
namespace freshet {

// Fails with kTableExists if a stream that is no table has the name.
Status CheckNoStreamIsNamed(Statement& statement, const TablePath& path);

// Fails with kTableExists if another table has the name, at the start or at the end.
Status CreateTableAs(Statement& statement, const TablePath& path, TableDescriptor descriptor,
                     std::string_view query);

// For a start. Drops the drafts that this server has left, and those of servers that are down.
Status DropAbandonedDrafts(const Backend& backend);

}  // namespace freshet
