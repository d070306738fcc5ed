#include "sql/select_binder.h"

#include <boost/algorithm/string/predicate.hpp>
#include <duckdb/parser/expression/list.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression_binder/relation_binder.hpp>
#include <ranges>

#include "sql/duck/vectors.h"

namespace freshet {
namespace {

using duckdb::ColumnRefExpression;
using duckdb::make_uniq;
using Class = duckdb::ExpressionClass;
using Place = duckdb::unique_ptr<duckdb::ParsedExpression>;

// References to earlier expressions are copies of them, which could otherwise double at each step.
constexpr size_t kMaxTextBytes = 256 << 10;

class Binder final : public SelectBinder {
 public:
  Binder(std::unique_ptr<Query> query, std::vector<Field> inputs, size_t visible, std::string alias)
      : query_(std::move(query)),
        inputs_(std::move(inputs)),
        names_(DuckNames(inputs_)),
        visible_(visible),
        alias_(std::move(alias)) {
    query_->connection().BeginTransaction();
    binder_ = duckdb::Binder::CreateBinder(query_->context());
    binder_->bind_context.AddGenericBinding(binder_->GenerateTableIndex(), alias_, names_,
                                            DuckTypes(inputs_));
  }

  Result<std::vector<BoundExpression>> Bind(std::string_view list) override {
    auto bound = Guard([&]() -> Result<std::vector<BoundExpression>> {
      std::vector<BoundExpression> all;
      for (Place& parsed : duckdb::Parser::ParseExpressionList(ToDuckSql(list))) {
        for (Place& expression : TRY(Expand(std::move(parsed))))
          all.push_back(TRY(BindOne(std::move(expression))));
      }
      return all;
    });
    if (bound) return bound;
    // DuckDB tells these from other faults only in words.
    const bool other_rows = bound.error().message.contains(" are not allowed in a stream");
    return Fail(other_rows ? Errc::kUnsupported : Errc::kMalformed, "{}", bound.error().message);
  }

 private:
  // By the query's name for it. The exact name of a source's column wins.
  [[nodiscard]] std::optional<size_t> Find(const std::string& name) const {
    const auto columns = std::span(inputs_).first(visible_);
    const auto exact = std::ranges::find(columns, name, &Field::name);
    return exact == columns.end() ? FindSpelled(name)
                                  : std::optional<size_t>(exact - columns.begin());
  }

  // By DuckDB's name for it.
  [[nodiscard]] std::optional<size_t> FindSpelled(const std::string& name) const {
    const auto found = std::ranges::find_if(
        names_, [&](const auto& known) { return boost::iequals(known, name); });
    return found == names_.end() ? std::nullopt : std::optional<size_t>(found - names_.begin());
  }

  Result<std::vector<Place>> Expand(Place parsed) {
    std::vector<Place> all;
    if (parsed->GetExpressionClass() != Class::STAR) {
      all.push_back(std::move(parsed));
      return all;
    }
    auto& star = parsed->Cast<duckdb::StarExpression>();
    if (star.columns || star.expr || !star.rename_list.empty() ||
        (!star.relation_name.empty() && !boost::iequals(star.relation_name, alias_)))
      return Fail(Errc::kMalformed, "{} is not supported; there are *, EXCLUDE and REPLACE",
                  star.ToString());
    for (const auto& [name, input] : std::views::zip(std::span(names_).first(visible_), inputs_)) {
      if (star.exclude_list.erase(duckdb::QualifiedColumnName(name)) > 0) continue;
      auto replaced = star.replace_list.extract(name);
      all.push_back(replaced ? std::move(replaced.mapped())
                             : make_uniq<ColumnRefExpression>(input.name));
      all.back()->SetAlias(name);
    }
    if (star.exclude_list.empty() && star.replace_list.empty()) return all;
    return Fail(Errc::kMalformed, "{} has no column {:.200?}", alias_,
                star.exclude_list.empty() ? star.replace_list.begin()->first
                                          : star.exclude_list.begin()->column);
  }

  void Resolve(Place& place, BoundExpression& bound) {
    if (place->GetExpressionClass() != Class::COLUMN_REF) {
      duckdb::ParsedExpressionIterator::EnumerateChildren(
          *place, [&](Place& child) { Resolve(child, bound); });
      return;
    }
    auto& parts = place->Cast<ColumnRefExpression>().column_names;
    if (parts.size() > 1 && boost::iequals(parts[0], alias_) && Find(parts[1]))
      parts.erase(parts.begin());
    if (const std::optional<size_t> input = Find(parts[0])) {
      parts[0] = names_[*input];
      bound.inputs.insert(*input);
    } else if (const auto earlier = earlier_.find(parts[0]);
               earlier != earlier_.end() && parts.size() == 1) {
      copied_bytes_ += earlier->second.sql.size();
      if (copied_bytes_ > kMaxTextBytes)
        Throw({Errc::kTooLarge, "the expressions that refer to earlier ones are too long"});
      bound.inputs.insert_range(earlier->second.inputs);
      std::string argument = place->GetAlias();
      place = std::move(duckdb::Parser::ParseExpressionList(earlier->second.sql).at(0));
      place->SetAlias(std::move(argument));
    }
  }

  Result<BoundExpression> BindOne(Place parsed) {
    BoundExpression bound;
    std::string name = parsed->GetAlias();
    if (name.empty() && parsed->GetExpressionClass() == Class::COLUMN_REF) {
      name = parsed->Cast<ColumnRefExpression>().GetColumnName();
      if (const std::optional<size_t> input = Find(name)) name = names_[*input];
    }
    parsed->ClearAlias();
    Resolve(parsed, bound);
    bound.sql = parsed->ToString();
    if (parsed->GetExpressionClass() == Class::COLUMN_REF &&
        !parsed->Cast<ColumnRefExpression>().IsQualified())
      bound.copy = FindSpelled(parsed->Cast<ColumnRefExpression>().GetColumnName());
    if (bound.copy) {
      bound.field = inputs_[*bound.copy];
    } else {
      if (bound.sql.contains(fmt::format("{}(", kPlanFunction)))
        return Fail(Errc::kMalformed, "the function {} is not available", kPlanFunction);
      const auto result =
          duckdb::RelationBinder(*binder_, query_->context(), "a stream").Bind(parsed);
      const duckdb::LogicalType& type = result->return_type;
      bound.varies = !result->IsConsistent();
      bound.field.type = type.id() == duckdb::LogicalTypeId::SQLNULL ? DataType{TypeKind::kString}
                                                                     : TRY(FromDuckType(type));
    }
    bound.field.name = name;
    if (!name.empty()) earlier_[name] = bound;
    return bound;
  }

  std::unique_ptr<Query> query_;
  const std::vector<Field> inputs_;
  const duckdb::vector<std::string> names_;
  const size_t visible_;
  const std::string alias_;
  duckdb::shared_ptr<duckdb::Binder> binder_;
  duckdb::case_insensitive_map_t<BoundExpression> earlier_;
  size_t copied_bytes_ = 0;
};

}  // namespace

Result<std::unique_ptr<SelectBinder>> SelectBinder::Open(Sql& sql, std::vector<Field> inputs,
                                                         size_t visible, std::string alias) {
  return Guard([&]() -> Result<std::unique_ptr<SelectBinder>> {
    return std::make_unique<Binder>(TRY(Query::Open(sql.engine(), {})), std::move(inputs), visible,
                                    std::move(alias));
  });
}

}  // namespace freshet
