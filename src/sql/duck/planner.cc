#include "sql/duck/planner.h"

#include <boost/algorithm/string/predicate.hpp>
#include <duckdb/parser/expression/list.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/query_node/recursive_cte_node.hpp>
#include <duckdb/parser/query_node/set_operation_node.hpp>
#include <duckdb/parser/tableref/list.hpp>
#include <ranges>

#include "lake/lake.h"
#include "sql/duck/rollup_match.h"
#include "sql/duck/rollup_names.h"
#include "sql/duck/vectors.h"

namespace freshet {
namespace {

using duckdb::make_uniq;
using duckdb::ParsedExpression;
using duckdb::unique_ptr;

constexpr std::string_view kLakeSuffix = "$lake";

// These read nothing but their arguments.
constexpr std::array kTableFunctions{"range",      "generate_series", "unnest",   "repeat",
                                     "repeat_row", "json_each",       "json_tree"};

bool Among(const auto& names, const std::string& name) {
  return std::ranges::any_of(names, [&](const auto& known) { return boost::iequals(name, known); });
}

void Substitute(unique_ptr<duckdb::TableRef>& place, unique_ptr<duckdb::SelectStatement> select) {
  auto subquery = make_uniq<duckdb::SubqueryRef>(std::move(select));
  place->CopyProperties(*subquery);
  subquery->column_name_alias = place->column_name_alias;
  if (subquery->alias.empty()) subquery->alias = place->Cast<duckdb::BaseTableRef>().table_name;
  place = std::move(subquery);
}

}  // namespace

unique_ptr<duckdb::SQLStatement> ParseStatement(const std::string& sql) {
  duckdb::Parser parser;
  parser.ParseQuery(sql);
  if (parser.statements.size() != 1) Throw({Errc::kMalformed, "one statement was expected"});
  return std::move(parser.statements.front());
}

unique_ptr<duckdb::SelectStatement> ParseSelect(const std::string& sql) {
  auto statement = ParseStatement(sql);
  if (statement->type != duckdb::StatementType::SELECT_STATEMENT)
    Throw({Errc::kMalformed, "a SELECT was expected"});
  return duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(
      std::move(statement));
}

unique_ptr<duckdb::SelectStatement> SelectOf(unique_ptr<duckdb::QueryNode> node) {
  auto select = make_uniq<duckdb::SelectStatement>();
  select->node = std::move(node);
  return select;
}

Result<TablePath> PathOf(const SqlSession& session, const std::string& catalog,
                         const std::string& schema, const std::string& table) {
  if (!catalog.empty())
    return Fail(Errc::kMalformed, "a table is named as database.table, without '{}' in front",
                catalog);
  return TablePath{schema.empty() ? session.database : schema, table};
}

Source SourceOf(std::shared_ptr<const Table> table, Shown shown) {
  const TableInfo& info = *table->info;
  const std::span<const Field> fields = table->format.columns();
  Source source{.label = format_as(info.path),
                .table = std::move(table),
                .with_deletes = shown == Shown::kAllHidden && info.keyed()};
  for (const auto& [i, name] : std::views::enumerate(DuckNames(fields))) {
    if (name != kSequenceColumn || shown != Shown::kPlain)
      source.columns.emplace_back(name, DuckType(fields[i].type), RowShape::kFirstColumn + i);
  }
  if (source.with_deletes)
    source.columns.emplace_back(std::string(kDeleteSignColumn), duckdb::LogicalType::TINYINT,
                                RowShape::kDeleteSign);
  for (const std::string& name : info.descriptor.partition_key) {
    const size_t position = RowShape::kFirstColumn + *info.descriptor.schema.Find(name);
    source.partition_columns.emplace_back(
        std::ranges::find(source.columns, position, &Source::Column::position) -
        source.columns.begin());
  }
  return source;
}

Status Planner::Add(duckdb::QueryNode& node) {
  using enum duckdb::QueryNodeType;
  const size_t outer = common_tables_.size();
  for (auto& [name, common] : node.cte_map.map) {
    TRY(Add(*common->query->node));
    for (auto& key : common->key_targets) TRY(Add(key.get()));
    common_tables_.push_back(name);
    column_aliases_.insert_range(common->aliases);
  }
  std::vector<ParsedExpression*> expressions;
  const auto note = [&](unique_ptr<ParsedExpression>& expression) {
    expressions.push_back(expression.get());
  };
  duckdb::ParsedExpressionIterator::EnumerateQueryNodeModifiers(node, note);
  if (node.type == SELECT_NODE) {
    auto& select = node.Cast<duckdb::SelectNode>();
    TRY(Add(select.from_table, &select));
    std::ranges::for_each(select.select_list, note);
    std::ranges::for_each(select.groups.group_expressions, note);
    expressions.append_range(
        std::array{select.where_clause.get(), select.having.get(), select.qualify.get()});
  } else if (node.type == SET_OPERATION_NODE) {
    for (auto& child : node.Cast<duckdb::SetOperationNode>().children) TRY(Add(*child));
  } else if (node.type == RECURSIVE_CTE_NODE) {
    auto& recursive = node.Cast<duckdb::RecursiveCTENode>();
    TRY(Add(*recursive.left));
    common_tables_.push_back(recursive.ctename);
    TRY(Add(*recursive.right));
    std::ranges::for_each(recursive.key_targets, note);
  } else {
    return Fail(Errc::kUnsupported, "a query cannot contain another kind of statement");
  }
  for (ParsedExpression* expression : expressions) TRY(Add(expression));
  common_tables_.resize(outer);
  return {};
}

Status Planner::Add(ParsedExpression* expression) {
  using enum duckdb::ExpressionClass;
  if (!expression) return {};
  if (expression->HasAlias()) column_aliases_.insert(expression->GetAlias());
  if (expression->GetExpressionClass() == SUBQUERY) {
    TRY(Add(*expression->Cast<duckdb::SubqueryExpression>().subquery->node));
  } else if (expression->GetExpressionClass() == COLUMN_REF) {
    column_references_.push_back(&expression->Cast<duckdb::ColumnRefExpression>().column_names);
  } else if (expression->GetExpressionClass() == FUNCTION) {
    const std::string& name = expression->Cast<duckdb::FunctionExpression>().function_name;
    if (name == kPlanFunction)
      return Fail(Errc::kUnsupported, "the function {} is not available", name);
  }
  Status status;
  duckdb::ParsedExpressionIterator::EnumerateChildren(*expression, [&](ParsedExpression& child) {
    if (status) status = Add(&child);
  });
  return status;
}

Status Planner::Add(unique_ptr<duckdb::TableRef>& ref, duckdb::SelectNode* select) {
  using enum duckdb::TableReferenceType;
  column_aliases_.insert_range(ref->column_name_alias);
  switch (ref->type) {
    case EMPTY_FROM:
      return {};
    case BASE_TABLE:
      return AddTable(ref, select);
    case SUBQUERY:
      return Add(*ref->Cast<duckdb::SubqueryRef>().subquery->node);
    case JOIN: {
      auto& join = ref->Cast<duckdb::JoinRef>();
      TRY(Add(join.left));
      TRY(Add(join.right));
      return Add(join.condition.get());
    }
    case EXPRESSION_LIST:
      for (auto& value : ref->Cast<duckdb::ExpressionListRef>().values | std::views::join)
        TRY(Add(value.get()));
      return {};
    case TABLE_FUNCTION: {
      auto& call = ref->Cast<duckdb::TableFunctionRef>();
      const std::string& name = call.function->Cast<duckdb::FunctionExpression>().function_name;
      if (!Among(kTableFunctions, name))
        return Fail(
            Errc::kUnsupported,
            "the table function {} is not available: SQL reads tables, and a load reads files",
            name);
      if (call.subquery) TRY(Add(*call.subquery->node));
      return Add(call.function.get());
    }
    case PIVOT: {
      auto& pivot = ref->Cast<duckdb::PivotRef>();
      for (auto& aggregate : pivot.aggregates) TRY(Add(aggregate.get()));
      for (duckdb::PivotColumn& column : pivot.pivots) {
        for (auto& expression : column.pivot_expressions) TRY(Add(expression.get()));
        for (auto& entry : column.entries) TRY(Add(entry.expr.get()));
        if (column.subquery) TRY(Add(*column.subquery));
      }
      return Add(pivot.source);
    }
    case SHOW_REF:
      if (auto& show = ref->Cast<duckdb::ShowRef>(); show.query) return Add(*show.query);
      [[fallthrough]];
    default:
      return Fail(Errc::kUnsupported, "SHOW cannot be part of a query");
  }
}

Status Planner::AddTable(unique_ptr<duckdb::TableRef>& place, duckdb::SelectNode* select) {
  auto& ref = place->Cast<duckdb::BaseTableRef>();
  const bool scoped = ref.schema_name.empty() || boost::iequals(ref.schema_name, "recurring");
  if (&ref != target && scoped && Among(common_tables_, ref.table_name)) return {};
  TablePath path =
      TRY(PathOf(statement_.session, ref.catalog_name, ref.schema_name, ref.table_name));
  const bool lake_only = boost::iends_with(path.table, kLakeSuffix);
  if (lake_only && (ref.at_clause || &ref == target))
    return Fail(Errc::kUnsupported, "{} can only be read, and only as it is now", path);
  if (lake_only) path.table.resize(path.table.size() - kLakeSuffix.size());
  if (OutsideTables* outside = statement_.sql.outside(); outside && !lake_only) {
    if (std::optional<OutsideRows> rows = TRY(outside->Find(statement_, path))) {
      if (ref.at_clause || &ref == target)
        return Fail(Errc::kUnsupported,
                    "{} is a topic, which can only be added to, and read as it is now", path);
      NoteColumns(ref, rows->columns);
      const auto info = std::make_shared<TableInfo>(TableInfo{.path = path});
      info->descriptor.schema.columns = std::move(rows->columns);
      Source source = SourceOf(std::make_shared<Table>(info), Shown::kPlain);
      source.lake.push_back(std::make_shared<LakePiece>(std::move(rows->piece)));
      Substitute(place, ParseSelect(rows->before + query_.Select(std::move(source)) + rows->after));
      return {};
    }
    // The name that the query uses stays its alias.
    TRY(CheckTableBehind(statement_.backend, statement_.session.who, Operation::kRead, path,
                         outside->TableBehind(path)));
    path = outside->TableBehind(path);
  }
  auto table = FindTable(statement_.backend, statement_.session.who, Operation::kRead, path);
  if (const auto rollup = table ? nullptr : TRY(statement_.sql.rollups().Named(path));
      rollup && !statement_.backend.catalog.GetTable(path)) {
    TRY(CheckTableBehind(statement_.backend, statement_.session.who, Operation::kRead, path,
                         TRY(statement_.backend.catalog.GetTable(rollup->table))->path));
    auto view = ParseSelect(rollup->query);
    auto& from = view->node->Cast<duckdb::SelectNode>().from_table;
    from->Cast<duckdb::BaseTableRef>().at_clause = std::move(ref.at_clause);
    views_.emplace_back(from.get(), rollup);
    Substitute(place, std::move(view));
    return Add(place);
  }
  ViewRequest request{TRY(table)};
  NoteColumns(ref, request.table->descriptor.schema.columns);
  if (ref.at_clause) {
    if (!boost::iequals(ref.at_clause->Unit(), "TIMESTAMP"))
      return Fail(Errc::kUnsupported, "the past is read by AT (TIMESTAMP => ...)");
    request.at = TRY(EvaluateTime(std::move(ref.at_clause->ExpressionMutable())));
    ref.at_clause.reset();
  }
  uses_.emplace_back(&place, select, std::move(request), lake_only);
  return {};
}

Result<Timestamp> Planner::EvaluateTime(unique_ptr<ParsedExpression> expression) {
  auto select = ParseSelect("SELECT NULL");
  select->node->Cast<duckdb::SelectNode>().select_list[0] =
      make_uniq<duckdb::CastExpression>(duckdb::LogicalType::TIMESTAMP_TZ, std::move(expression));
  TRY(Planner(statement_, query_).Plan(*select->node));
  duckdb::Value time;
  TRY(query_.Run(std::move(select), {.rows = [&](duckdb::DataChunk& chunk) {
                   time = chunk.GetValue(0, 0);
                   return Status();
                 }}));
  if (time.IsNull()) return Fail(Errc::kInvalidTimestamp, "the time of AT is NULL");
  return Timestamp(
      std::chrono::floor<Millis>(std::chrono::microseconds(time.GetValueUnsafe<int64_t>())));
}

void Planner::NoteColumns(const duckdb::BaseTableRef& ref, std::span<const Field> columns) {
  NamedColumns& named = named_columns_.emplace_back(ref.alias.empty() ? ref.table_name : ref.alias);
  for (const auto& [column, spelling] : std::views::zip(columns, DuckNames(columns)))
    named.spellings.emplace(column.name, spelling);
}

Result<std::string> Planner::SpellColumn(const std::string& qualifier,
                                         const std::string& name) const {
  const auto is_qualifier = [&](const NamedColumns& table) {
    return boost::iequals(table.alias, qualifier);
  };
  const bool of_table = std::ranges::any_of(named_columns_, is_qualifier);
  // Without scopes to go by, the name must mean the same in all that it could refer to.
  std::set<std::string> spellings;
  if (!of_table && column_aliases_.contains(name)) spellings.insert(name);
  for (const NamedColumns& table : named_columns_) {
    if (of_table && !is_qualifier(table)) continue;
    if (table.spellings.contains(name)) {
      spellings.insert(table.spellings.at(name));
    } else if (Among(table.spellings | std::views::keys, name)) {
      spellings.insert(name);
    }
  }
  if (spellings.size() <= 1) return spellings.empty() ? name : *spellings.begin();
  return Fail(Errc::kMalformed,
              "{:?} is ambiguous, as a table has another column whose name differs only in its "
              "letter case; write the table's name before it",
              name);
}

// DuckDB knows no `database.table.column`, and numbers columns that differ only in letter case.
Status Planner::RespellColumns() {
  std::set<std::string> numbered;
  for (const NamedColumns& table : named_columns_) {
    for (const auto& [name, spelling] : table.spellings) {
      if (name != spelling) numbered.insert(name);
    }
  }
  for (duckdb::vector<std::string>* names : column_references_) {
    const auto names_table = [&](const Use& use) {
      return Among(std::array{format_as(use.request.table->path)}, (*names)[0] + "." + (*names)[1]);
    };
    if (names->size() >= 3 && std::ranges::any_of(uses_, names_table)) names->erase(names->begin());
    // A column may be followed by its members, and follow its table.
    for (size_t i = 0; i < names->size(); ++i) {
      std::string& name = (*names)[i];
      const auto is_alias = [&](const NamedColumns& table) {
        return boost::iequals(table.alias, name);
      };
      if (!numbered.contains(name) ||
          (i == 0 && names->size() > 1 && std::ranges::any_of(named_columns_, is_alias)))
        continue;
      name = TRY(SpellColumn(i == 0 ? "" : (*names)[i - 1], name));
    }
  }
  return {};
}

Status Planner::Finish() {
  TRY(RespellColumns());
  TRY(query_.Admit());
  const std::vector<ViewRequest> requests(std::from_range,
                                          uses_ | std::views::transform(&Use::request));
  const std::vector<TableView> views = TRY(statement_.backend.transactions.ViewTables(requests));
  const SqlSession& session = statement_.session;
  for (const auto& [use, view] : std::views::zip(uses_, views)) {
    Shown shown = session.show_hidden_columns ? Shown::kAllHidden : Shown::kPlain;
    if (use.place->get() == target) {
      shown = Shown::kSequence;
      target_view = view;
    }
    for (const auto& [from, rollup] : views_) {
      if (from == use.place->get())
        from->column_name_alias = TRY(NamesInQuery(*rollup, SourceOf(view.table, shown)));
    }
    LakeScanner& lake = statement_.sql.lake().scanner();
    std::vector<LakePiece> pieces =
        TRY(use.lake_only ? lake.Whole(view.table->info) : lake.Released(view, use.request.at));
    std::optional<RollupPlan> plan;
    if (use.select && !use.lake_only && pieces.empty() && shown == Shown::kPlain &&
        session.use_rollups)
      plan = TRY(
          UseRollup(query_, *use.select, view, statement_.sql.rollups().Of(view.table->info->id)));
    if (plan)
      notes.push_back(fmt::format("Table {} is read through the rollup {}", view.table->info->path,
                                  plan->rollup));

    Source source = use.lake_only ? SourceOf(WithLakeColumns(*view.table->info), Shown::kPlain)
                                  : SourceOf(view.table, shown);
    for (LakePiece& piece : pieces)
      source.lake.push_back(std::make_shared<LakePiece>(std::move(piece)));
    for (const auto& bucket :
         view.buckets | std::views::take(use.lake_only ? 0 : view.buckets.size())) {
      for (const Rowset& rowset : bucket->path) source.files.emplace_back(bucket, rowset);
      if (bucket->tail.begin < bucket->tail.end) source.tails.push_back(bucket);
    }
    if (!plan) plan = {.select = query_.Select(std::move(source))};
    Substitute(*use.place, ParseSelect(plan->select));
  }
  return {};
}

}  // namespace freshet
