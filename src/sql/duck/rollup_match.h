#pragma once

#include "sql/duck/planner.h"

namespace freshet {

struct RollupPlan {
  std::string rollup;
  std::string select;  // To stand in the table's place.
};

// Rewrites `select`, whose FROM is the viewed table, for the smallest rollup that gives the same
// answer. Leaves it as it is if none does.
Result<std::optional<RollupPlan>> UseRollup(Query& query, duckdb::SelectNode& select,
                                            const TableView& view,
                                            std::span<const std::shared_ptr<const Rollup>> rollups);

// The companion's columns as they are stored.
std::vector<Field> CompanionFields(const Rollup& rollup);
// Groups `rows`, which is a query of the table's columns, into the companion's.
std::string GroupingQuery(const Rollup& rollup, const std::string& rows);

}  // namespace freshet
