#include "load/load_plan.h"

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "rowset/row_shape.h"

namespace freshet {
namespace {

const DataType kCondition{TypeKind::kBoolean};

std::unexpected<Error> Refuse(std::string why) {
  return std::unexpected(Error{Errc::kInvalidConfig, std::move(why)});
}

bool IsSign(std::string_view name) { return boost::iequals(name, kDeleteSignColumn); }

// As in StarRocks, only a keyed table has it. A table's own column of that name is data.
bool IsOperation(const TableInfo& table, std::string_view name) {
  return name == kOperationColumn && table.keyed() && !table.descriptor.schema.Find(name);
}

std::string DeletesByOperation(const std::string& sql) {
  return fmt::format(
      "CAST(replace(replace(lower(CAST(({}) AS VARCHAR)), 'delete', '1'), 'upsert', '0') AS "
      "BOOLEAN)",
      sql);
}

// The router checks for nulls, and can name the row.
DataType Nullable(const Table& table, size_t column) {
  DataType type =
      RowShape(table.format.columns(), {RowShape::kFirstColumn + column}).fields[0].type;
  type.nullable = true;
  return type;
}

// The columns of the path, those of the options, and the sequence.
Result<std::vector<LoadOptions::Derived>> AllDerived(const TableInfo& table,
                                                     const LoadOptions& options) {
  std::vector<LoadOptions::Derived> derived;
  derived.reserve(options.path_columns.size() + options.derived.size());
  for (const auto& [name, value] : options.path_columns)
    derived.emplace_back(name, value ? QuoteText(*value) : "CAST(NULL AS VARCHAR)");
  derived.append_range(options.derived);
  const std::string& source = options.sequence_source;
  const std::string& column = table.options.sequence_column;
  if (!options.merge_condition.empty() && !boost::iequals(options.merge_condition, column))
    return Refuse(fmt::format(
        "merge_condition must name the table's function_column.sequence_col, which {:.80?} is not",
        options.merge_condition));
  if (!source.empty() && column.empty())
    return Refuse(fmt::format("There is no sequence column in the table {}", table.path.table));
  if (!source.empty() && !boost::iequals(source, column))
    derived.emplace_back(column, QuoteName(source));
  return derived;
}

Status CheckFilled(const TableInfo& table, const LoadOptions& options,
                   const std::vector<bool>& filled) {
  const Schema& schema = table.descriptor.schema;
  const bool whole = options.update_mode == UpdateMode::kWholeRows;
  for (const auto& [column, has] : std::views::zip(schema.columns, filled)) {
    if (has && column.name == schema.auto_increment_column)
      return Refuse(fmt::format("the server fills the auto-increment column '{}'; leave it out",
                                column.name));
    if (has || column.name == schema.auto_increment_column) continue;
    if (whole && column.name == table.options.sequence_column)
      return Refuse(fmt::format("Table {} has sequence column, need to specify the sequence column",
                                table.path.table));
    const bool needed =
        std::ranges::contains(schema.primary_key, column.name) ||
        std::ranges::contains(table.descriptor.partition_key, column.name) ||
        (whole && !column.type.nullable && options.merge_type != MergeType::kDelete);
    if (needed)
      return Refuse(
          fmt::format("the input has nothing for column '{}', which cannot be null", column.name));
  }
  if (!std::ranges::contains(filled, true))
    return Refuse(fmt::format("none of the input's columns is one of table {}", table.path));
  return {};
}

}  // namespace

std::vector<Field> LoadPlan::ExpectedInputs(const TableInfo& table, const LoadOptions& options) {
  std::vector<std::string> names = options.columns;
  if (names.empty()) {
    const Schema& schema = table.descriptor.schema;
    for (const auto& [i, column] : std::views::enumerate(schema.columns)) {
      const bool in_path = std::ranges::any_of(options.path_columns, [&](const PathColumn& named) {
        return FindLoosely(schema.columns, named.name) == static_cast<size_t>(i);
      });
      if (!in_path && column.name != kSequenceColumn && column.name != schema.auto_increment_column)
        names.push_back(column.name);
    }
    names.append_range(options.hidden_columns);
    if (options.format == InputFormat::kJson && options.json_paths.empty() &&
        std::ranges::none_of(names, IsSign))
      names.emplace_back(kDeleteSignColumn);
  }
  if (options.format == InputFormat::kJson && options.json_paths.empty() &&
      IsOperation(table, kOperationColumn) && !std::ranges::contains(names, kOperationColumn) &&
      !std::ranges::contains(options.derived, kOperationColumn, &LoadOptions::Derived::name))
    names.emplace_back(kOperationColumn);
  return {std::from_range, names | std::views::transform([](const std::string& name) {
                             return Field{name, {TypeKind::kString}};
                           })};
}

Result<LoadPlan> LoadPlan::Make(std::shared_ptr<const Table> table, const LoadOptions& options,
                                const std::vector<Field>& inputs) {
  LoadPlan plan{.table = std::move(table), .options = &options};
  const TableInfo& info = *plan.table->info;
  const std::span<const Field> columns = plan.table->format.columns();
  if (!info.keyed() && options.merge_type != MergeType::kAppend)
    return Refuse(
        fmt::format("load by MERGE or DELETE is only supported in unique tables, and table {} has "
                    "no primary key",
                    info.path));
  if (!info.keyed() && options.update_mode != UpdateMode::kWholeRows)
    return Refuse(
        fmt::format("a partial update needs a primary key, which table {} lacks", info.path));
  if (!info.partitioned() && !options.partitions.empty())
    return Refuse(fmt::format("table {} has no partitions", info.path));

  const auto add = [&](RowExpressions::Expression expression) {
    plan.expressions.push_back(std::move(expression));
    return plan.expressions.size() - 1;
  };
  if (!options.preceding_filter.empty())
    plan.filters.push_back(add({"", options.preceding_filter, kCondition}));
  std::vector<bool> filled(columns.size());
  for (const auto& [name, sql] : TRY(AllDerived(info, options))) {
    if (IsSign(name)) {
      plan.delete_conditions.push_back(add({"", sql, kCondition}));
    } else if (IsOperation(info, name)) {
      plan.delete_conditions.push_back(add({"", DeletesByOperation(sql), kCondition}));
    } else if (const std::optional<size_t> column = FindLoosely(columns, name)) {
      if (filled[*column]) return Refuse(fmt::format("Duplicate column: {}", name));
      filled[*column] = true;
      plan.computed.emplace_back(add({name, sql, Nullable(*plan.table, *column)}), *column);
    } else {
      add({name, sql});
    }
  }
  if (!options.where.empty()) plan.filters.push_back(add({"", options.where, kCondition, false}));
  if (!options.delete_condition.empty())
    plan.delete_conditions.push_back(add({"", options.delete_condition, kCondition, false}));

  const std::vector<bool> computed = filled;
  const std::vector<std::optional<size_t>> places = TRY(MatchNames(columns, inputs));
  for (const auto& [field, column] : std::views::zip(inputs, places)) {
    Input& input = plan.inputs.emplace_back(field);
    const std::string& name = field.name;
    if (IsSign(name) || IsOperation(info, name)) {
      input = {{name, {TypeKind::kBoolean}}, std::nullopt, true, true};
      plan.sign_inputs.push_back(plan.inputs.size() - 1);
    } else if (column && !computed[*column]) {
      if (filled[*column]) return Refuse(fmt::format("Duplicate column: {}", name));
      filled[*column] = true;
      input = {{columns[*column].name, Nullable(*plan.table, *column)}, column, true};
    } else {
      input.used = std::ranges::any_of(plan.expressions, [&](const auto& expression) {
        return boost::icontains(expression.sql, name);
      });
    }
  }
  TRY(CheckFilled(info, options, filled));
  for (size_t i = 0; options.update_mode != UpdateMode::kWholeRows && i < filled.size(); ++i) {
    if (filled[i]) plan.targets.push_back(static_cast<int32_t>(i));
  }
  return plan;
}

}  // namespace freshet
