#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "format/encodings.h"
#include "format/value.h"
#include "sql/sql.h"

namespace freshet {

// Evaluates SQL expressions over rows, some at a time. Text is taken for a number or a time where
// an expression needs one. Not thread-safe.
class RowExpressions {
 public:
  static constexpr size_t kMaxRows = 2048;

  struct Expression {
    std::string name;  // By which later ones can refer to it, or empty.
    std::string sql;
    std::optional<DataType> type;  // None if it is there only to be referred to.
    // Whether a name that is both an input's and an earlier expression's means the input.
    bool prefers_inputs = true;
    bool strict = false;  // Whether it is DuckDB's SQL already, and needs no casts.
  };

  // Nested values are in `format`. `zone` is the time zone of the functions.
  static Result<std::unique_ptr<RowExpressions>> Compile(Sql& sql, std::vector<Field> inputs,
                                                         std::span<const Expression> expressions,
                                                         RowFormat format, const std::string& zone);
  virtual ~RowExpressions() = default;

  // Whether Get() gives text in place of the expression's type, for the caller to convert.
  [[nodiscard]] virtual bool GivesText(size_t expression) const = 0;
  // The values have passed CheckValues().
  virtual Status Add(std::span<const Value> row) = 0;
  // Until then, now() gives the time at which they were compiled.
  virtual void SetNow(Timestamp now) = 0;
  // Over the rows that have been added since the last call.
  virtual Status Evaluate() = 0;
  // Fails if the expression failed for that row. The value may borrow from `space`.
  virtual Result<Value> Get(size_t expression, size_t row, std::string& space) = 0;
};

}  // namespace freshet
