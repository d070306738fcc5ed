#pragma once

#include "lake/tiering/open_tables.h"
#include "lake/tiering/records.h"

namespace freshet {

// While a table's tiering record had version 1, partitions left the catalog without a trace, and
// stayed in the lake and in queries. This enters them in the catalog as expired, and then upgrades
// the record, so that later calls do nothing. It is no part of the start, as it needs the lake.
Status ListUnlistedPartitions(Catalog& catalog, TieringRecords& records, OpenTables& tables,
                              const std::shared_ptr<const TableInfo>& table);

}  // namespace freshet
