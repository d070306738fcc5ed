#include "sql/row_expressions.h"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/parser/expression/list.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/expression_binder/relation_binder.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/transaction/meta_transaction.hpp>
#include <ranges>

#include "sql/duck/doris_functions.h"
#include "sql/duck/vectors.h"

namespace freshet {
namespace {

using duckdb::LogicalType;
using duckdb::make_uniq;
using duckdb::unique_ptr;
using Class = duckdb::ExpressionClass;
using Place = unique_ptr<duckdb::ParsedExpression>;

// References to earlier expressions are copies of them, which could otherwise double at each step.
constexpr int kMaxNodes = 2000;

void ReferByPosition(unique_ptr<duckdb::Expression>& expression) {
  if (expression->GetExpressionClass() == Class::BOUND_COLUMN_REF)
    expression = make_uniq<duckdb::BoundReferenceExpression>(
        expression->return_type,
        expression->Cast<duckdb::BoundColumnRefExpression>().binding.column_index);
  duckdb::ExpressionIterator::EnumerateChildren(*expression, ReferByPosition);
}

// Binds expressions over the inputs, casting text where it would otherwise be refused.
class Compiler {
 public:
  Compiler(duckdb::ClientContext& context, std::span<const Field> inputs)
      : context_(context), binder_(duckdb::Binder::CreateBinder(context)) {
    const auto names = DuckNames(inputs);
    inputs_.insert_range(names);
    for (const auto& [input, name] : std::views::zip(inputs, names))
      bound_names_.emplace(input.name, name);
    binder_->bind_context.AddGenericBinding(binder_->GenerateTableIndex(), "input", names,
                                            DuckTypes(inputs));
  }

  Result<unique_ptr<duckdb::Expression>> Compile(const RowExpressions::Expression& expression) {
    auto parsed =
        duckdb::Parser::ParseExpressionList(ToDuckSql(expression.sql, [&](const std::string& name) {
          return !expression.strict && !inputs_.contains(name) && FindEarlier(name) == nullptr;
        }));
    if (parsed.size() != 1) return Fail(Errc::kMalformed, "it is not one expression");
    const DataType type = expression.type.value_or(DataType());
    const bool floating = type.kind == TypeKind::kFloat || type.kind == TypeKind::kDouble;
    // A DOUBLE would change the last digits of a long number.
    number_ = floating ? LogicalType::DOUBLE : LogicalType::DECIMAL(38, std::max(type.scale, 9));
    nodes_ = 0;
    if (!expression.strict) TRY(Adapt(parsed[0], expression.prefers_inputs));
    if (expression.type && IsInteger(type)) DropFraction(parsed[0]);
    auto bound = TRY(Bind(*parsed[0]));
    if (!expression.type) {
      earlier_[expression.name] = std::move(parsed[0]);
      return make_uniq<duckdb::BoundConstantExpression>(duckdb::Value(DuckType(type)));
    }
    if (!expression.name.empty())
      earlier_[expression.name] =
          make_uniq<duckdb::CastExpression>(DuckType(type), std::move(parsed[0]));
    if (bound->return_type.id() != duckdb::LogicalTypeId::VARCHAR || expression.name.empty())
      bound =
          duckdb::BoundCastExpression::AddCastToType(context_, std::move(bound), DuckType(type));
    ReferByPosition(bound);
    return bound;
  }

 private:
  Result<unique_ptr<duckdb::Expression>> Bind(const duckdb::ParsedExpression& expression) {
    return Guard([&]() -> Result<unique_ptr<duckdb::Expression>> {
      Place copy = expression.Copy();
      return duckdb::RelationBinder(*binder_, context_, "a load").Bind(copy);
    });
  }

  Status Count(const duckdb::ParsedExpression& expression) {
    Status status;
    if (++nodes_ > kMaxNodes) return Fail(Errc::kTooLarge, "it has more than {} parts", kMaxNodes);
    duckdb::ParsedExpressionIterator::EnumerateChildren(
        expression, [&](const duckdb::ParsedExpression& child) {
          status = status.and_then([&] { return Count(child); });
        });
    return status;
  }

  // The earlier expression with that name, or else one whose name differs only in letter case.
  [[nodiscard]] const Place* FindEarlier(const std::string& name) const {
    auto found = earlier_.find(name);
    if (found == earlier_.end())
      found = std::ranges::find_if(earlier_, [&](const auto& entry) {
        return duckdb::StringUtil::CIEquals(entry.first, name);
      });
    return found == earlier_.end() ? nullptr : &found->second;
  }

  // Points a name at an input or an earlier expression. The one with the exact name wins.
  void Resolve(Place& place, bool prefers_inputs) {
    std::string& name = place->Cast<duckdb::ColumnRefExpression>().column_names[0];
    const bool exact_input = bound_names_.contains(name);
    const bool means_input = exact_input == earlier_.contains(name)
                                 ? prefers_inputs && inputs_.contains(name)
                                 : exact_input;
    if (const Place* earlier = FindEarlier(name); earlier && !means_input) {
      place = (*earlier)->Copy();
    } else if (exact_input) {
      name = bound_names_.at(name);
    }
  }

  // Before a cast to an integer: DuckDB would round a Unix time up to the next second.
  void DropFraction(Place& place) {
    if (!place->ToString().contains(kFractionalUnixTimestamp)) return;
    if (const auto bound = Bind(*place); !bound || !(*bound)->return_type.IsNumeric()) return;
    duckdb::vector<Place> arguments;
    arguments.push_back(std::move(place));
    place = make_uniq<duckdb::FunctionExpression>("trunc", std::move(arguments));
  }

  Status Adapt(Place& place, bool prefers_inputs) {
    const Class kind = place->GetExpressionClass();
    if (kind == Class::SUBQUERY ||
        (kind == Class::FUNCTION &&
         place->Cast<duckdb::FunctionExpression>().function_name == kPlanFunction))
      return Fail(Errc::kUnsupported, "it cannot have a query");
    if (kind == Class::COLUMN_REF) {
      Resolve(place, prefers_inputs);
      return Count(*place);
    }
    std::vector<Place*> children;
    duckdb::ParsedExpressionIterator::EnumerateChildren(
        *place, [&](Place& child) { children.push_back(&child); });
    std::vector<Place*> texts;
    bool numbers = false;
    for (Place* child : children) {
      TRY(Adapt(*child, prefers_inputs));
      const auto bound = Bind(**child);
      numbers = numbers || (bound && (*bound)->return_type.IsNumeric());
      if (bound && (*bound)->return_type == LogicalType::VARCHAR && !(*child)->IsScalar())
        texts.push_back(child);
    }
    if (kind == Class::FUNCTION) AdaptDorisCall(place);
    if (kind == Class::CAST) {
      if (const auto cast = Bind(*place); cast && (*cast)->return_type.IsIntegral())
        DropFraction(*children[0]);
    }
    // DuckDB would compare "1.4" with 1 as whole numbers.
    const bool misleading = numbers && kind == Class::COMPARISON;
    if (texts.empty() || (!misleading && Bind(*place))) return {};
    for (const LogicalType& type :
         std::array<LogicalType, 3>{number_, LogicalType::BIGINT, LogicalType::TIMESTAMP}) {
      for (size_t first = 0; first < texts.size(); ++first) {
        const auto chosen = std::span(texts).subspan(first);
        for (Place* text : chosen)
          *text = make_uniq<duckdb::CastExpression>(type, std::move(*text));
        if (Bind(*place)) return {};
        for (Place* text : chosen)
          *text = Place(std::move((*text)->Cast<duckdb::CastExpression>().child));
      }
    }
    return {};
  }

  duckdb::ClientContext& context_;
  duckdb::shared_ptr<duckdb::Binder> binder_;
  duckdb::case_insensitive_set_t inputs_;
  // DuckDB numbers the inputs whose names differ only in letter case.
  std::map<std::string, std::string> bound_names_;
  std::map<std::string, Place> earlier_;
  LogicalType number_;
  int nodes_ = 0;
};

class Evaluator final : public RowExpressions {
 public:
  Evaluator(std::unique_ptr<Query> query, std::vector<Field> inputs, RowFormat format)
      : query_(std::move(query)),
        inputs_(std::move(inputs)),
        layout_(inputs_),
        format_(format),
        feed_(query_->context()) {}

  Status Compile(std::span<const Expression> expressions, const std::string& zone) {
    if (zone != "UTC") {
      const auto set = query_->connection().Query("SET SESSION TimeZone = " + QuoteText(zone));
      if (set->HasError()) return std::unexpected(ErrorOf(set->GetErrorObject()));
    }
    query_->connection().BeginTransaction();
    Compiler compiler(query_->context(), inputs_);
    for (const Expression& expression : expressions) {
      auto bound = Guard([&] { return compiler.Compile(expression); });
      if (!bound)
        return Fail(Errc::kMalformed, "the expression {:.200?} is not valid: {}", expression.sql,
                    bound.error().message);
      const bool text = (*bound)->return_type.id() == duckdb::LogicalTypeId::VARCHAR;
      Output& output = *outputs_.emplace_back(std::make_unique<Output>(
          text ? DataType{TypeKind::kString} : expression.type.value_or(DataType()),
          *std::move(bound)));
      output.executor.emplace(query_->context(), *output.bound);
      output.values.Initialize(query_->context(), {output.bound->return_type});
    }
    return {};
  }

  [[nodiscard]] bool GivesText(size_t expression) const override {
    return outputs_[expression]->type.kind == TypeKind::kString;
  }

  Status Add(std::span<const Value> row) override {
    if (!rows_) rows_ = std::make_shared<ArrowWriter>(layout_, format_, SIZE_MAX);
    return rows_->Add(row).transform([](Fidelity) {});
  }

  void SetNow(Timestamp now) override {
    duckdb::MetaTransaction::Get(query_->context()).start_timestamp =
        duckdb::Timestamp::FromEpochMs(now.time_since_epoch().count());
  }

  Status Evaluate() override {
    if (!rows_) return {};
    return Guard([&] {
      feed_.Reset(std::exchange(rows_, nullptr));
      duckdb::DataChunk& chunk = *feed_.Next();
      for (const auto& output : outputs_) {
        output->values.Reset();
        output->errors.clear();
        Evaluate(*output, chunk, 0, chunk.size());
      }
      return Status();
    });
  }

  Result<Value> Get(size_t expression, size_t row, std::string& space) override {
    Output& output = *outputs_[expression];
    if (const auto failed = output.errors.find(row); failed != output.errors.end())
      return std::unexpected(failed->second);
    return ReadVector(output.type, output.values.data[0], row, format_, space);
  }

 private:
  struct Output {
    DataType type;
    unique_ptr<duckdb::Expression> bound;
    std::optional<duckdb::ExpressionExecutor> executor;
    duckdb::DataChunk values;
    std::map<size_t, Error> errors;
  };

  // A failure spoils all the rows that are evaluated together, so they are halved until it is
  // found.
  static void Evaluate(Output& output, duckdb::DataChunk& chunk, size_t first, size_t count) {
    const Status status = Guard([&] {
      duckdb::DataChunk part;
      part.InitializeEmpty(chunk.GetTypes());
      part.Slice(chunk, duckdb::SelectionVector(first, count), count);
      duckdb::Vector result(output.bound->return_type, count);
      output.executor->ExecuteExpression(part, result);
      duckdb::VectorOperations::Copy(result, output.values.data[0], count, 0, first);
      return Status();
    });
    if (status) return;
    if (count == 1) {
      output.errors.emplace(first, status.error());
    } else {
      Evaluate(output, chunk, first, count / 2);
      Evaluate(output, chunk, first + count / 2, count - count / 2);
    }
  }

  std::unique_ptr<Query> query_;
  const std::vector<Field> inputs_;
  const ArrowLayout layout_;
  const RowFormat format_;
  ArrowFeed feed_;
  std::shared_ptr<ArrowWriter> rows_;
  std::vector<std::unique_ptr<Output>> outputs_;
};

}  // namespace

Result<std::unique_ptr<RowExpressions>> RowExpressions::Compile(
    Sql& sql, std::vector<Field> inputs, std::span<const Expression> expressions, RowFormat format,
    const std::string& zone) {
  auto evaluator =
      std::make_unique<Evaluator>(TRY(Query::Open(sql.engine(), {})), std::move(inputs), format);
  TRY(Guard([&] { return evaluator->Compile(expressions, zone); }));
  return evaluator;
}

}  // namespace freshet
