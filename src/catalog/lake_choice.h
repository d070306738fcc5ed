#pragma once

#include "base/settings.h"
#include "catalog/entries.h"

// Which lake format a table has, and what clients are told of it. Clients choose a key's bytes and
// bucket by the format that they are told, so that never changes for a table with keys.
//
// Clients disagree on Fluss's own hash for keys whose size is no multiple of four. Paimon's keys
// have no such sizes, so a new table with keys is given Paimon's even if its lake is another or
// none.
namespace freshet {

// For a new table, before it is completed.
Status ChooseLakeFormat(const Settings& settings, TableDescriptor& table);
// For a table whose declared properties have been changed, and which had those options.
Status AlterLakeFormat(const TableOptions& before, const Settings& settings,
                       TableDescriptor& table);

// The properties as the table's user would give them: with its lake, and without a format that
// only chooses its hash.
Properties DeclaredProperties(Properties stored);
// Whether Fluss's connectors may read the table's lake.
bool ClientsSeeLake(const TableInfo& table);
// The table as a client is shown it: with its lake's settings but no secrets, or else as a table
// without a lake.
TableDescriptor ShownToClients(const TableInfo& table, const Settings& settings);

}  // namespace freshet
