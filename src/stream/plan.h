#pragma once

#include "stream/bound_select.h"

namespace freshet::stream {

// What a query does with each record. An expression's field is what the sink wants of it.
struct Plan {
  // `select` is the query's.
  static Result<Plan> Make(BoundSelect select, const QueryDefinition& query);
  static Result<Plan> Make(Sql& sql, const QueryDefinition& query);

  [[nodiscard]] std::vector<Field> KeyFields() const;
  [[nodiscard]] bool needs_state() const { return !identity.empty(); }

  Inputs inputs;
  std::optional<size_t> time_column;  // Of the source.
  std::optional<BoundExpression> filter;
  std::vector<std::optional<BoundExpression>> values;  // For each of the sink's columns.
  std::vector<BoundExpression> key;                    // A topic's, or a table's primary key.
  std::vector<size_t> key_columns;                     // Where a keyed table has those.
  bool keeps_key = false;  // Whether a topic's key is passed on as it is.
  bool keyed_sink = false;
  // Whether the source's key alone decides the sink's, so that a delete needs no more than that.
  bool key_follows = false;
  // Whether the source updates and deletes rows, and a keyed sink is to follow that.
  bool retracts = false;
  // Whether a row that the filter has passed may fail it when it comes again as an old image.
  bool filter_varies = false;
  // The inputs that tell one source row from another. Only a query that needs a Rekeyer has them.
  std::vector<size_t> identity;
};

// Whether values of the one type are values of the other as they are, nulls apart.
bool HoldsAlike(const DataType& a, const DataType& b);
// Fails if the sink is a table whose merges would keep it from following the source.
Status CheckSinkFollows(const Catalog& catalog, const QueryDefinition& query, const Plan& plan);
// The positions of the sink's columns that are written, in the order of `targets`, or all.
Result<std::vector<size_t>> TargetsOf(const Relation& sink, std::span<const std::string> targets);
// The column that the parameter 'timestamp' names, if it is given.
Result<std::optional<size_t>> TimeColumnOf(const Schema& schema, const Properties& options);
// The key that records get: that of PARTITION BY, or else the columns that are the source's key.
std::vector<BoundExpression> KeyOf(const BoundSelect& select, const Relation& source);

}  // namespace freshet::stream
