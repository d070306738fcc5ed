#include "sql/duck/rollup_match.h"

#include <fmt/ranges.h>

#include <duckdb/parser/expression/list.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <ranges>

#include "sql/duck/rollup_names.h"
#include "sql/duck/select_expressions.h"
#include "sql/duck/vectors.h"
#include "sql/table_syntax.h"

namespace freshet {
namespace {

using duckdb::make_uniq;
using duckdb::ParsedExpression;
using Class = duckdb::ExpressionClass;
using Iterator = duckdb::ParsedExpressionIterator;
using Kind = SelectExpressions::Kind;
using Place = SelectExpressions::Place;

// A group that is a column keeps that name, so that names in the query mean what they did.
std::string CompanionName(const Rollup& rollup, size_t i) {
  if (i >= rollup.groups.size()) return fmt::format("__measure{}", i);
  Parser group(rollup.groups[i]);
  const Result<std::string> name = group.Name();
  return name && group.End() ? *name : fmt::format("__group{}", i);
}

// Turns a copy of a query into one over a rollup's columns.
class Rewriter {
 public:
  Rewriter(duckdb::ClientContext& context, duckdb::SelectNode& select, const Table& table,
           const Rollup& rollup)
      : select_(select), expressions_(context, select, table), rollup_(rollup) {}

  bool Run() {
    std::vector<Place> conditions = expressions_.TakeConditions();
    for (const std::string& needed : rollup_.conditions) {
      if (std::erase_if(conditions, [&](const Place& condition) {
            return condition->ToString() == needed;
          }) == 0)
        return false;
    }
    for (Place& condition : conditions) {
      Place& where = select_.where_clause;
      where =
          where ? make_uniq<duckdb::ConjunctionExpression>(duckdb::ExpressionType::CONJUNCTION_AND,
                                                           std::move(where), std::move(condition))
                : std::move(condition);
    }
    for (const Place& item : select_.select_list) aliases_.insert(item->GetAlias());

    std::vector<Place*> places = PlacesOf(select_);
    bool distinct = false;
    for (const auto& modifier : select_.modifiers) {
      if (modifier->type == duckdb::ResultModifierType::DISTINCT_MODIFIER)
        distinct = modifier->Cast<duckdb::DistinctModifier>().distinct_on_targets.empty();
      if (modifier->type != duckdb::ResultModifierType::ORDER_MODIFIER) continue;
      // Alone in ORDER BY, an alias comes before a column of that name.
      for (duckdb::OrderByNode& order : modifier->Cast<duckdb::OrderModifier>().orders) {
        if (IsAlias(*order.expression) || order.expression->ToString() == "COLUMNS(*)")
          std::erase(places, &order.expression);
      }
    }
    if (!std::ranges::all_of(places, [&](Place* place) { return Rewrite(*place); })) return false;
    return aggregates_ || !select_.groups.group_expressions.empty() || (distinct && !windows_);
  }

 private:
  [[nodiscard]] bool IsAlias(const ParsedExpression& expression) const {
    if (expression.GetExpressionClass() != Class::COLUMN_REF) return false;
    const auto& names = expression.Cast<duckdb::ColumnRefExpression>().column_names;
    return names.size() == 1 && aliases_.contains(names[0]);
  }

  static bool Replace(Place& place, const std::string& sql) {
    Place replacement = std::move(duckdb::Parser::ParseExpressionList(sql)[0]);
    replacement->SetAlias(place->GetAlias());
    place = std::move(replacement);
    return true;
  }

  bool Rewrite(Place& place) {
    const std::string text = place->ToString();
    // In GROUP BY and ORDER BY, a number is a position.
    if (place->GetExpressionClass() == Class::CONSTANT) return true;
    if (const auto group = std::ranges::find(rollup_.groups, text); group != rollup_.groups.end())
      return Replace(place, QuoteName(CompanionName(rollup_, group - rollup_.groups.begin())));
    if (place->GetExpressionClass() == Class::COLUMN_REF)
      return !expressions_.IsColumn(*place) && IsAlias(*place);

    const Kind kind = expressions_.KindOf(*place);
    const bool window = place->GetExpressionClass() == Class::WINDOW;
    windows_ = windows_ || window;
    if (kind == Kind::kOther && !window) return false;
    if (kind == Kind::kAggregate) {
      aggregates_ = true;
      const auto& call = place->Cast<duckdb::FunctionExpression>();
      const bool counts = call.function_name.starts_with("count");
      if (const auto measure =
              std::ranges::find(rollup_.measures, text == "count(1)" ? "count_star()" : text);
          measure != rollup_.measures.end()) {
        const std::string column =
            CompanionName(rollup_, rollup_.groups.size() + (measure - rollup_.measures.begin()));
        return Replace(place, counts ? fmt::format("CAST(coalesce(sum({}), 0) AS BIGINT)", column)
                                     : fmt::format("{}({})", call.function_name, column));
      }
      // These do not depend on how many rows a group had.
      if (call.function_name != "min" && call.function_name != "max" && !(counts && call.distinct))
        return false;
    }
    bool all = true;
    Iterator::EnumerateChildren(*place, [&](Place& child) { all = all && Rewrite(child); });
    return all;
  }

  duckdb::SelectNode& select_;
  SelectExpressions expressions_;
  const Rollup& rollup_;
  duckdb::case_insensitive_set_t aliases_;
  bool aggregates_ = false;
  bool windows_ = false;
};

// How a view's rows divide into what a rollup's companions hold and what is still to be grouped.
struct Division {
  Source companions;
  Source rest;
  int64_t rows = 0;
};

Result<std::optional<Division>> Divide(const TableView& view, const Rollup& rollup) {
  Division division{{.label = "rollup " + rollup.name, .table = view.table, .rollup = rollup.id},
                    SourceOf(view.table, Shown::kPlain)};
  for (const auto& bucket : view.buckets) {
    const OffsetSet& dead = *TRY(bucket->Hidden(true));
    for (const Rowset& rowset : bucket->path) {
      const auto built = rowset.meta.companions.find(rollup.id);
      const bool has = built != rowset.meta.companions.end();
      // The query may leave out the rows that the rollup's expressions fail on.
      if (has && built->second == RowsetMeta::kUnknown) return std::nullopt;
      const bool current = has && dead.Within(rowset.meta.version).empty();
      (current ? division.companions : division.rest).files.emplace_back(bucket, rowset);
      division.rows += current ? built->second : rowset.meta.rows;
    }
    if (bucket->tail.begin < bucket->tail.end) division.rest.tails.push_back(bucket);
  }
  return division;
}

std::string SelectFrom(Query& query, const Rollup& rollup, Division division) {
  auto& [companions, rest, rows] = division;
  for (const auto& [i, field] : std::views::enumerate(CompanionFields(rollup)))
    companions.columns.emplace_back(
        field.name,
        rollup.types[i] == "HUGEINT" ? duckdb::LogicalType::HUGEINT : DuckType(field.type), i);
  for (const std::optional<size_t> column : rest.partition_columns) {
    const auto group =
        std::ranges::find(companions.columns, rest.columns[*column].name, &Source::Column::name);
    companions.partition_columns.push_back(
        group == companions.columns.end() ? std::nullopt : std::optional(group->position));
  }
  std::vector<std::string> parts;
  if (!companions.files.empty()) parts.push_back(query.Select(std::move(companions)));
  if (parts.empty() || !rest.files.empty() || !rest.tails.empty())
    parts.push_back(GroupingQuery(rollup, query.Select(std::move(rest))));
  return fmt::to_string(fmt::join(parts, " UNION ALL "));
}

}  // namespace

std::vector<Field> CompanionFields(const Rollup& rollup) {
  std::vector<Field> fields;
  for (const std::string& type : rollup.types) {
    Parser parser(type == "HUGEINT" ? std::string_view("DECIMAL(38)") : type);
    fields.push_back({CompanionName(rollup, fields.size()), OrThrow(ParseType(parser))});
  }
  return fields;
}

std::string GroupingQuery(const Rollup& rollup, const std::string& rows) {
  std::vector<std::string> items = rollup.groups;
  items.append_range(rollup.measures);
  for (size_t i = 0; i < items.size(); ++i)
    items[i] += " AS " + QuoteName(CompanionName(rollup, i));
  const std::string groups =
      fmt::to_string(fmt::join(std::views::iota(size_t{1}, rollup.groups.size() + 1), ", "));
  return fmt::format(
      "SELECT {} FROM ({}) WHERE {} GROUP BY {}", fmt::join(items, ", "), rows,
      rollup.conditions.empty() ? "true" : fmt::to_string(fmt::join(rollup.conditions, " AND ")),
      groups.empty() ? "() HAVING count(*) > 0" : groups);
}

Result<std::optional<RollupPlan>> UseRollup(
    Query& query, duckdb::SelectNode& select, const TableView& view,
    std::span<const std::shared_ptr<const Rollup>> rollups) {
  if (select.sample || select.from_table->sample || !select.from_table->column_name_alias.empty())
    return std::nullopt;
  std::shared_ptr<const Rollup> best;
  std::optional<Division> least;
  for (const auto& defined : rollups) {
    const auto rollup = InCurrentNames(defined, *view.table).value_or(nullptr);
    if (!rollup ||
        !Rewriter(query.context(), select.Copy()->Cast<duckdb::SelectNode>(), *view.table, *rollup)
             .Run())
      continue;
    std::optional<Division> division = TRY(Divide(view, *rollup));
    if (!division || (least && least->rows <= division->rows)) continue;
    least = std::move(division);
    best = rollup;
  }
  if (!best) return std::nullopt;

  // The result's columns keep their names.
  for (Place& item : select.select_list) {
    const bool plain = item->GetExpressionClass() == Class::COLUMN_REF &&
                       std::ranges::contains(best->groups, item->GetName());
    if (!plain) item->SetAlias(item->GetName());
  }
  Rewriter(query.context(), select, *view.table, *best).Run();
  return RollupPlan{best->name, SelectFrom(query, *best, *std::move(least))};
}

}  // namespace freshet
