#include "sql/duck/select_expressions.h"

#include <boost/algorithm/string/predicate.hpp>
#include <duckdb/catalog/catalog.hpp>
#include <duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/scalar_macro_catalog_entry.hpp>
#include <duckdb/function/scalar_macro_function.hpp>
#include <duckdb/parser/expression/list.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/tableref/basetableref.hpp>

#include "sql/duck/vectors.h"

namespace freshet {
namespace {

using duckdb::ParsedExpression;
using Class = duckdb::ExpressionClass;
using Iterator = duckdb::ParsedExpressionIterator;
using Kind = SelectExpressions::Kind;
using Place = SelectExpressions::Place;

}  // namespace

std::vector<Place*> PlacesOf(duckdb::SelectNode& select) {
  std::vector<Place*> places;
  const auto note = [&](Place& place) {
    if (place) places.push_back(&place);
  };
  std::ranges::for_each(select.select_list, note);
  std::ranges::for_each(select.groups.group_expressions, note);
  for (Place* place : {&select.where_clause, &select.having, &select.qualify}) note(*place);
  Iterator::EnumerateQueryNodeModifiers(select, note);
  return places;
}

SelectExpressions::SelectExpressions(duckdb::ClientContext& context, duckdb::SelectNode& select,
                                     const Table& table)
    : context_(context), select_(select) {
  const auto& from = select.from_table->Cast<duckdb::BaseTableRef>();
  alias_ = from.alias.empty() ? from.table_name : from.alias;
  columns_.insert_range(DuckNames(table.format.columns()));
  for (const Place* place : PlacesOf(select)) Respell(**place);
}

void SelectExpressions::Respell(ParsedExpression& expression) {
  if (expression.GetExpressionClass() == Class::COLUMN_REF) {
    auto& names = expression.Cast<duckdb::ColumnRefExpression>().column_names;
    if (names.size() > 1 && boost::iequals(names[0], alias_) && columns_.contains(names[1]))
      names.erase(names.begin());
    if (const auto column = columns_.find(names[0]); column != columns_.end()) names[0] = *column;
  }
  Iterator::EnumerateChildren(expression, [&](ParsedExpression& child) { Respell(child); });
}

bool SelectExpressions::IsColumn(const ParsedExpression& expression) const {
  return expression.GetExpressionClass() == Class::COLUMN_REF &&
         columns_.contains(expression.Cast<duckdb::ColumnRefExpression>().column_names[0]);
}

Kind SelectExpressions::KindOf(const ParsedExpression& expression) const {
  constexpr std::array kPlain{Class::COLUMN_REF, Class::CONSTANT,    Class::OPERATOR,
                              Class::COMPARISON, Class::CONJUNCTION, Class::CASE,
                              Class::CAST,       Class::BETWEEN};
  if (expression.GetExpressionClass() != Class::FUNCTION)
    return std::ranges::contains(kPlain, expression.GetExpressionClass()) ? Kind::kScalar
                                                                          : Kind::kOther;
  const auto& call = expression.Cast<duckdb::FunctionExpression>();
  // In `name.upper()`, what looks like a schema is a column.
  if (!call.catalog.empty() || (!call.schema.empty() && call.schema != "main")) return Kind::kOther;
  duckdb::optional_ptr<duckdb::CatalogEntry> entry;
  context_.RunFunctionInTransaction([&] {
    const duckdb::EntryLookupInfo lookup(duckdb::CatalogType::SCALAR_FUNCTION_ENTRY,
                                         call.function_name);
    entry =
        duckdb::Catalog::GetEntry(context_, "", "", lookup, duckdb::OnEntryNotFound::RETURN_NULL);
  });
  if (!entry) return Kind::kOther;
  if (entry->type == duckdb::CatalogType::AGGREGATE_FUNCTION_ENTRY) return Kind::kAggregate;
  Kind kind = Kind::kScalar;
  if (entry->type == duckdb::CatalogType::MACRO_ENTRY) {
    const std::function<void(const ParsedExpression&)> visit = [&](const ParsedExpression& part) {
      kind = std::max(kind, KindOf(part));
      Iterator::EnumerateChildren(part, visit);
    };
    for (const auto& macro : entry->Cast<duckdb::ScalarMacroCatalogEntry>().macros)
      visit(*macro->Cast<duckdb::ScalarMacroFunction>().expression);
    return kind == Kind::kAggregate ? Kind::kOther : kind;
  }
  for (const duckdb::ScalarFunction& function :
       entry->Cast<duckdb::ScalarFunctionCatalogEntry>().functions.functions) {
    if (function.GetStability() == duckdb::FunctionStability::VOLATILE) return Kind::kOther;
    if (function.GetStability() != duckdb::FunctionStability::CONSISTENT) kind = Kind::kOfTheMoment;
  }
  return kind;
}

std::vector<Place> SelectExpressions::TakeConditions() {
  if (!select_.where_clause) return {};
  Place where = std::move(select_.where_clause);
  if (where->GetExpressionType() == duckdb::ExpressionType::CONJUNCTION_AND)
    return std::move(where->Cast<duckdb::ConjunctionExpression>().children);
  std::vector<Place> one;
  one.push_back(std::move(where));
  return one;
}

}  // namespace freshet
