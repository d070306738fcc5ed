#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "load/load_options.h"
#include "sql/row_expressions.h"
#include "sql/text/loose_names.h"

namespace freshet {

// StarRocks's delete sign, which is 1 or "delete" for a delete, and 0 or "upsert" otherwise.
constexpr std::string_view kOperationColumn = "__op";

// How the fields of a file's rows become a table's columns.
struct LoadPlan {
  struct Input {
    Field field;  // Its type is what it is converted to, and takes nulls.
    std::optional<size_t> column;
    bool used = false;
    bool sign = false;  // Whether it says that the row is a delete.
  };

  // `inputs` are a file's columns, with the types that they have unless they are the table's too.
  // The options outlive the plan.
  static Result<LoadPlan> Make(std::shared_ptr<const Table> table, const LoadOptions& options,
                               const std::vector<Field>& inputs);
  // What a file has that says nothing of its columns.
  static std::vector<Field> ExpectedInputs(const TableInfo& table, const LoadOptions& options);

  std::shared_ptr<const Table> table;
  const LoadOptions* options = nullptr;
  std::vector<Input> inputs;
  std::vector<size_t> sign_inputs;

  std::vector<RowExpressions::Expression> expressions;
  std::vector<std::pair<size_t, size_t>> computed;  // An expression, and the column that it fills.
  std::vector<size_t> filters;                      // The expressions that a row must pass.
  std::vector<size_t> delete_conditions;

  std::vector<int32_t> targets;  // As in WriteMode.
};

}  // namespace freshet
