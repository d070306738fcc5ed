#pragma once

#include <duckdb/parser/expression/function_expression.hpp>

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

// The expressions of a SELECT of one table. It borrows the arguments.
class SelectExpressions {
 public:
  using Place = duckdb::unique_ptr<duckdb::ParsedExpression>;
  enum class Kind : uint8_t {
    kScalar,
    kOfTheMoment,  // Such as now(), which does not change within a query.
    kAggregate,
    kOther,
  };

  // Spells each of the table's columns in `select` in one way.
  SelectExpressions(duckdb::ClientContext& context, duckdb::SelectNode& select, const Table& table);

  // Of the expression itself, whatever is below it.
  [[nodiscard]] Kind KindOf(const duckdb::ParsedExpression& expression) const;
  [[nodiscard]] bool IsColumn(const duckdb::ParsedExpression& expression) const;
  // Takes the WHERE apart at its ANDs.
  std::vector<Place> TakeConditions();

 private:
  void Respell(duckdb::ParsedExpression& expression);

  duckdb::ClientContext& context_;
  duckdb::SelectNode& select_;
  std::string alias_;
  duckdb::case_insensitive_set_t columns_;
};

}  // namespace freshet
