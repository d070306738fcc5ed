#pragma once

#include "sql/sql.h"

// The statements that this folder handles itself.
namespace freshet {

void RegisterDefinitions(Sql& sql);
void RegisterListings(Sql& sql);
void RegisterRollupStatements(Sql& sql);
void RegisterAdministration(Sql& sql);
void RegisterTieringStatements(Sql& sql);

// ALTER TABLE, after TIER NOW.
Status TierNow(Statement& statement, const std::shared_ptr<const TableInfo>& table);

// ALTER TABLE, after ADD ROLLUP and DROP ROLLUP.
Status AddRollups(Statement& statement, const TableInfo& table);
Status DropRollups(Statement& statement, const TableInfo& table);
Status ShowRollups(Statement& statement, std::span<const std::shared_ptr<const TableInfo>> tables);

// The tables that the user may see in the database after FROM or IN, or else in the session's.
Result<std::vector<std::shared_ptr<const TableInfo>>> ParseTablesOfDatabase(Statement& statement);

}  // namespace freshet
