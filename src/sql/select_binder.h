#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "sql/sql.h"

namespace freshet {

// An expression over one row, which RowExpressions can compile.
struct BoundExpression {
  Field field;      // Its type, and its name if it has been given one or is a column.
  std::string sql;  // It refers to nothing but the inputs, and is the same for equal expressions.
  std::optional<size_t> copy;  // The input that it is, unchanged.
  std::set<size_t> inputs;     // Those that it reads.
  bool varies = false;         // Whether the same inputs can give another value, as with now().
};

// Checks the expressions of a SELECT that sees one row at a time. Not thread-safe.
class SelectBinder {
 public:
  // `*` stands for the first `visible` inputs, and `alias` may come before their names.
  static Result<std::unique_ptr<SelectBinder>> Open(Sql& sql, std::vector<Field> inputs,
                                                    size_t visible, std::string alias);
  virtual ~SelectBinder() = default;

  // Expressions with commas between them. A later one may use the name of an earlier one. What
  // needs other rows, such as an aggregate, is kUnsupported.
  virtual Result<std::vector<BoundExpression>> Bind(std::string_view list) = 0;
};

}  // namespace freshet
