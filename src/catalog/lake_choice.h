#pragma once

#include "base/settings.h"
#include "catalog/entries.h"

// Which lake format a table has, and what clients are told of it. Clients choose a key's bytes and
// bucket by the format that they are told, so that never changes for a table with keys.
namespace freshet {

// For a new table, before it is completed.
Status ChooseLakeFormat(const Settings& settings, TableDescriptor& table);
// For a table whose properties have been changed, and which had those options.
Status AlterLakeFormat(const TableOptions& before, const Settings& settings,
                       TableDescriptor& table);

// The table as a client is shown it: with its lake's settings but no secrets, or else as a table
// without a lake.
TableDescriptor ShownToClients(const TableInfo& table, const Settings& settings);

}  // namespace freshet
