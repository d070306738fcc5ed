#pragma once

#include <duckdb/parser/query_node/select_node.hpp>

#include "sql/duck/query.h"

namespace freshet {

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

// Where each of its outermost expressions is kept.
std::vector<SelectExpressions::Place*> PlacesOf(duckdb::SelectNode& select);

}  // namespace freshet
