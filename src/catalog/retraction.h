#pragma once

#include <span>

#include "catalog/entries.h"

namespace freshet {

// Fails, naming the merge engine or the column, unless the table can take back what was written to
// these columns. A job whose source updates and deletes rows needs that to keep the table right.
Status CheckRetracts(const TableInfo& table, std::span<const size_t> columns);

}  // namespace freshet
