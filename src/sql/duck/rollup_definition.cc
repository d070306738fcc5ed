// Reads a rollup's definition from a query.

#include <boost/algorithm/string/predicate.hpp>
#include <duckdb/main/prepared_statement.hpp>
#include <duckdb/parser/expression/list.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/tableref/basetableref.hpp>
#include <ranges>

#include "sql/duck/rollup_match.h"
#include "sql/duck/select_expressions.h"
#include "sql/duck/vectors.h"

namespace freshet {
namespace {

using duckdb::ParsedExpression;
using Class = duckdb::ExpressionClass;
using Kind = SelectExpressions::Kind;

std::unexpected<Error> Refuse(std::string_view why) {
  return Fail(Errc::kUnsupported, "a rollup or materialized view {}", why);
}

Status CheckScalar(const SelectExpressions& expressions, const ParsedExpression& expression) {
  const bool stray =
      expression.GetExpressionClass() == Class::COLUMN_REF && !expressions.IsColumn(expression);
  if (stray || expressions.KindOf(expression) != Kind::kScalar)
    return Refuse(fmt::format("can use only what follows from one row of its table, and not {}",
                              expression.ToString()));
  Status status;
  duckdb::ParsedExpressionIterator::EnumerateChildren(expression,
                                                      [&](const ParsedExpression& child) {
                                                        if (status)
                                                          status = CheckScalar(expressions, child);
                                                      });
  return status;
}

void AddOnce(std::vector<std::string>& list, const ParsedExpression& expression) {
  if (std::string text = expression.ToString(); !std::ranges::contains(list, text))
    list.push_back(std::move(text));
}

// Returns whether the expression has an aggregate.
Result<bool> AddMeasures(const SelectExpressions& expressions, const ParsedExpression& expression,
                         Rollup& rollup) {
  if (expressions.KindOf(expression) == Kind::kAggregate) {
    const auto& call = expression.Cast<duckdb::FunctionExpression>();
    const bool known = std::ranges::contains(std::array{"sum", "count", "count_star", "min", "max"},
                                             call.function_name);
    if (!known || call.distinct || call.children.size() > 1 || !call.order_bys->orders.empty())
      return Refuse(fmt::format("can have sum, count, min and max without DISTINCT, and not {}",
                                call.ToString()));
    for (const auto& argument : call.children) TRY(CheckScalar(expressions, *argument));
    if (call.filter) TRY(CheckScalar(expressions, *call.filter));
    AddOnce(rollup.measures, call);
    return true;
  }
  std::vector<const ParsedExpression*> children;
  duckdb::ParsedExpressionIterator::EnumerateChildren(
      expression, [&](const ParsedExpression& child) { children.push_back(&child); });
  bool any = false;
  for (const ParsedExpression* child : children)
    any = TRY(AddMeasures(expressions, *child, rollup)) || any;
  return any;
}

// What an item of GROUP BY stands for, which may be a position or an alias.
const ParsedExpression* Resolve(const SelectExpressions& expressions,
                                const duckdb::SelectNode& select, const ParsedExpression& group) {
  const bool alias =
      group.GetExpressionClass() == Class::COLUMN_REF && !expressions.IsColumn(group);
  for (const auto& [i, item] : std::views::enumerate(select.select_list)) {
    if (group.ToString() == std::to_string(i + 1) ||
        (alias && boost::iequals(item->GetAlias(), group.GetName())))
      return item.get();
  }
  return &group;
}

Status ReadDefinition(SelectExpressions& expressions, const duckdb::SelectNode& select,
                      Rollup& rollup) {
  const auto add_group = [&](const ParsedExpression& group) -> Status {
    TRY(CheckScalar(expressions, group));
    if (!group.IsScalar()) AddOnce(rollup.groups, group);
    return {};
  };
  rollup.measures = {"count_star()"};
  bool grouped = select.aggregate_handling == duckdb::AggregateHandling::FORCE_AGGREGATES;
  for (const auto& item : select.select_list) {
    if (!TRY(AddMeasures(expressions, *item, rollup))) {
      if (select.aggregate_handling == duckdb::AggregateHandling::FORCE_AGGREGATES)
        TRY(add_group(*item));
    } else {
      grouped = true;
    }
  }
  for (const auto& group : select.groups.group_expressions)
    TRY(add_group(*Resolve(expressions, select, *group)));
  if (select.having) TRY(AddMeasures(expressions, *select.having, rollup));
  if (!grouped && rollup.groups.empty()) return Refuse("needs GROUP BY or an aggregate");
  for (const auto& condition : expressions.TakeConditions()) {
    TRY(CheckScalar(expressions, *condition));
    AddOnce(rollup.conditions, *condition);
  }
  return {};
}

Status FindTypes(Query& query, const std::shared_ptr<const Table>& table, Rollup& rollup) {
  const auto prepared = query.connection().Prepare(
      GroupingQuery(rollup, query.Select(SourceOf(table, Shown::kPlain))));
  if (prepared->HasError()) return std::unexpected(ErrorOf(prepared->GetErrorObject()));
  for (const duckdb::LogicalType& type : prepared->GetTypes()) {
    const Result<DataType> stored = FromDuckType(type);
    const bool exact =
        stored && DuckType(*stored) == type && !stored->nested() && stored->kind != TypeKind::kTime;
    if (!exact && type != duckdb::LogicalType::HUGEINT)
      return Refuse(fmt::format("cannot hold a {}; cast it", type.ToString()));
    rollup.types.push_back(exact ? ToString(*stored) : "HUGEINT");
  }
  return {};
}

}  // namespace

Result<Rollup> DefineRollup(Statement& statement, std::string_view text) {
  const auto query = TRY(Query::Open(statement.sql.engine(), statement.stop));
  return Guard([&]() -> Result<Rollup> {
    const auto parsed = ParseSelect(ToDuckSql(text));
    auto* select = dynamic_cast<duckdb::SelectNode*>(parsed->node.get());
    auto* from = select ? dynamic_cast<duckdb::BaseTableRef*>(select->from_table.get()) : nullptr;
    bool nested = false;
    duckdb::ParsedExpressionIterator::EnumerateQueryNodeChildren(
        *parsed->node, [&](auto& expression) { nested = nested || expression->HasSubquery(); });
    if (nested || !from || from->at_clause || from->sample || select->sample ||
        !from->column_name_alias.empty() || !select->cte_map.map.empty())
      return Refuse("selects from one table, with no join, subquery or sample");
    const TablePath path =
        TRY(PathOf(statement.session, from->catalog_name, from->schema_name, from->table_name));
    const auto table = std::make_shared<const Table>(
        TRY(FindTable(statement.backend, statement.session.who, Operation::kAlter, path)));
    SelectExpressions expressions(query->context(), *select, *table);
    from->schema_name = table->info->path.database;
    from->table_name = table->info->path.table;
    Rollup rollup{
        .table = table->info->id, .schema = table->info->schema_id(), .query = parsed->ToString()};

    TRY(ReadDefinition(expressions, *select, rollup));
    TRY(DescribeQuery(statement, rollup.query));
    TRY(FindTypes(*query, table, rollup));
    return rollup;
  });
}

}  // namespace freshet
