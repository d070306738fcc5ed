#pragma once

#include "sql/duck/planner.h"

namespace freshet {

// An INSERT, UPDATE or DELETE, as one transaction. Returns how many rows it wrote.
Result<int64_t> RunWrite(Statement& statement, duckdb::SQLStatement& parsed);

}  // namespace freshet
