#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "load/load_options.h"
#include "sql/row_expressions.h"

namespace freshet {

// How the fields of a file's rows become a table's columns.
struct LoadPlan {
  struct Input {
    Field field;  // Its type is what it is converted to, and takes nulls.
    std::optional<size_t> column;
    bool used = false;
  };

  // `inputs` are a file's columns, with the types that they have unless they are the table's too.
  // The options outlive the plan.
  static Result<LoadPlan> Make(std::shared_ptr<const Table> table, const LoadOptions& options,
                               std::vector<Field> inputs);
  // What a file has that says nothing of its columns.
  static std::vector<Field> ExpectedInputs(const TableInfo& table, const LoadOptions& options);

  std::shared_ptr<const Table> table;
  const LoadOptions* options = nullptr;
  std::vector<Input> inputs;
  std::optional<size_t> sign_input;

  std::vector<RowExpressions::Expression> expressions;
  std::vector<std::pair<size_t, size_t>> computed;  // An expression, and the column that it fills.
  std::vector<size_t> filters;                      // The expressions that a row must pass.
  std::vector<size_t> delete_conditions;

  std::vector<int32_t> targets;  // As in WriteMode.
};

// The field with that name, or else the only one whose name is loosely the same.
std::optional<size_t> FindLoosely(std::span<const Field> fields, std::string_view name);

}  // namespace freshet
