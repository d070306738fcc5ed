#include "sql/duck/rollup_names.h"

#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>

#include "rowset/row_shape.h"
#include "sql/duck/vectors.h"

namespace freshet {
namespace {

// The names of a table's columns when a rollup was defined, and now.
struct Renaming {
  static Result<Renaming> Of(const Rollup& rollup, const Table& table) {
    const std::span<const Field> columns = TRY(table.ColumnsOf(rollup.schema));
    return Renaming{DuckNames(columns), DuckNames(table.format.columns()),
                    SchemaMapping(columns, table.format.columns())};
  }

  [[nodiscard]] bool changes_nothing() const {
    for (size_t stored = 0; stored < then.size(); ++stored) {
      const std::optional<size_t> column = mapping.DestinationOf(stored);
      if (!column || now[*column] != then[stored]) return false;
    }
    return true;
  }

  // Returns false if the expression has a column that has been dropped.
  bool Respell(duckdb::ParsedExpression& expression) const {
    if (expression.GetExpressionClass() == duckdb::ExpressionClass::COLUMN_REF) {
      std::string& name = expression.Cast<duckdb::ColumnRefExpression>().column_names.front();
      const size_t stored = std::ranges::find(then, name) - then.begin();
      const auto column = stored < then.size() ? mapping.DestinationOf(stored) : std::nullopt;
      if (column) name = now[*column];
      return column.has_value();
    }
    bool all = true;
    duckdb::ParsedExpressionIterator::EnumerateChildren(
        expression, [&](duckdb::ParsedExpression& child) { all = all && Respell(child); });
    return all;
  }

  duckdb::vector<std::string> then;
  duckdb::vector<std::string> now;
  SchemaMapping mapping;
};

}  // namespace

Result<std::shared_ptr<const Rollup>> InCurrentNames(std::shared_ptr<const Rollup> rollup,
                                                     const Table& table) {
  if (rollup->schema == table.format.schema_id) return rollup;
  const Renaming renaming = TRY(Renaming::Of(*rollup, table));
  if (renaming.changes_nothing()) return rollup;
  auto current = std::make_shared<Rollup>(*rollup);
  for (auto* texts : {&current->groups, &current->measures, &current->conditions}) {
    for (std::string& text : *texts) {
      const auto parsed = duckdb::Parser::ParseExpressionList(text);
      if (!renaming.Respell(*parsed[0]))
        return Fail(Errc::kMalformed, "the rollup '{}' has {}, whose column has been dropped",
                    rollup->name, text);
      text = parsed[0]->ToString();
    }
  }
  return current;
}

Result<duckdb::vector<std::string>> NamesInQuery(const Rollup& rollup, const Source& source) {
  const Renaming renaming = TRY(Renaming::Of(rollup, *source.table));
  duckdb::vector<std::string> names;
  if (renaming.changes_nothing()) return names;
  for (const Source::Column& column : source.columns) {
    if (column.position < RowShape::kFirstColumn) {
      names.push_back(column.name);
    } else if (const auto stored =
                   renaming.mapping.SourceOf(column.position - RowShape::kFirstColumn)) {
      names.push_back(renaming.then[*stored]);
    } else {
      names.push_back(fmt::format("__added{}", column.position));
    }
  }
  return names;
}

}  // namespace freshet
