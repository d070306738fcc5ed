#pragma once

#include "sql/select_binder.h"
#include "stream/definitions.h"
#include "stream/select_syntax.h"

namespace freshet::stream {

// What a query's expressions read: the source's columns, and then those of these that it uses.
struct Inputs {
  std::vector<Field> fields;
  std::optional<size_t> rowkey;  // If it is there, it is the first.
  std::optional<size_t> rowtime;
  std::optional<size_t> rowmeta;
  std::optional<size_t> change;
};

// A SELECT whose names and types have been checked against its source.
struct BoundSelect {
  static Result<BoundSelect> Bind(Sql& sql, const Relation& source, const Select& select);

  // Makes each expression of PARTITION BY one of the items, as a table needs.
  void AddKeyToItems();
  // The item that is that expression.
  [[nodiscard]] std::optional<size_t> ItemOf(const BoundExpression& expression) const;

  Inputs inputs;
  // Each of these has a name.
  std::vector<BoundExpression> items;
  std::vector<BoundExpression> partition_by;
  std::optional<BoundExpression> filter;
  bool drops_key = false;  // By PARTITION BY NULL.
};

}  // namespace freshet::stream
