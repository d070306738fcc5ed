// The statements that DuckDB parses.

#include <duckdb/main/prepared_statement.hpp>
#include <duckdb/parser/parsed_data/create_type_info.hpp>
#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/parser/statement/explain_statement.hpp>
#include <duckdb/parser/statement/multi_statement.hpp>
#include <ranges>

#include "sql/duck/result_writer.h"
#include "sql/duck/vectors.h"
#include "sql/duck/writes.h"

namespace freshet {
namespace {

using duckdb::unique_ptr;
using enum duckdb::StatementType;

std::unexpected<Error> Unsupported(std::string_view text) {
  return Fail(Errc::kUnsupported,
              "this {:.40} statement is not supported; there are SELECT, INSERT, UPDATE, DELETE, "
              "EXPLAIN of a SELECT, SHOW, DESCRIBE, "
              "LOAD LABEL, and CREATE, ALTER and DROP of databases, tables, materialized views, "
              "stores and streams",
              NextToken(text).text);
}

Status Select(Statement& statement, duckdb::vector<unique_ptr<duckdb::SQLStatement>> steps) {
  const auto query = TRY(Query::Open(statement.sql.engine(), statement.stop));
  Planner planner(statement, *query);
  for (const auto& step : steps) {
    // A PIVOT first gathers its columns in a temporary type.
    auto* create = dynamic_cast<duckdb::CreateStatement*>(step.get());
    auto* type = create && create->info->temporary
                     ? dynamic_cast<duckdb::CreateTypeInfo*>(create->info.get())
                     : nullptr;
    auto* select = dynamic_cast<duckdb::SelectStatement*>(type ? type->query.get() : step.get());
    if (!select) return Unsupported(statement.parser.text());
    TRY(planner.Add(*select->node));
  }
  TRY(planner.Finish());
  for (auto& step : std::span(steps).first(steps.size() - 1)) TRY(query->Run(std::move(step), {}));
  std::unique_ptr<ResultWriter> writer;
  TRY(query->Run(std::move(steps.back()),
                 {[&](const auto& names, const auto& types) {
                    writer = ResultWriter::Make(statement, query->context(), {names, types});
                    return Status();
                  },
                  [&](duckdb::DataChunk& chunk) { return writer->Write(chunk); }}));
  return writer->Finish();
}

Status Explain(Statement& statement, unique_ptr<duckdb::SQLStatement> parsed) {
  auto* select =
      dynamic_cast<duckdb::SelectStatement*>(parsed->Cast<duckdb::ExplainStatement>().stmt.get());
  if (!select) return Unsupported(statement.parser.text());
  const auto query = TRY(Query::Open(statement.sql.engine(), statement.stop));
  Planner planner(statement, *query);
  TRY(planner.Plan(*select->node));
  Listing listing{{"plan"}};
  for (const std::string& note : planner.notes) listing.rows.push_back({note});
  TRY(query->Run(std::move(parsed), {.rows = [&](duckdb::DataChunk& chunk) {
                   for (size_t row = 0; row < chunk.size(); ++row) {
                     for (std::string& line :
                          duckdb::StringUtil::Split(chunk.GetValue(1, row).ToString(), '\n'))
                       listing.rows.push_back({std::move(line)});
                   }
                   return Status();
                 }}));
  return statement.Reply(listing);
}

}  // namespace

Status RunByDuck(Statement& statement, std::string_view text) {
  return Guard([&]() -> Status {
    auto parsed = ParseStatement(ToDuckSql(text));
    switch (parsed->type) {
      case SELECT_STATEMENT: {
        duckdb::vector<unique_ptr<duckdb::SQLStatement>> steps;
        steps.push_back(std::move(parsed));
        return Select(statement, std::move(steps));
      }
      case MULTI_STATEMENT:
        return Select(statement, std::move(parsed->Cast<duckdb::MultiStatement>().statements));
      case EXPLAIN_STATEMENT:
        return Explain(statement, std::move(parsed));
      case INSERT_STATEMENT:
      case UPDATE_STATEMENT:
      case DELETE_STATEMENT: {
        const int64_t rows = TRY(RunWrite(statement, *parsed));
        return statement.Reply({{Listing::Number("rows")}, {{rows}}});
      }
      default:
        return Unsupported(text);
    }
  });
}

Status VisitQuery(Statement& statement, std::string_view text, std::span<const Field> fields,
                  const std::function<Status(std::span<const Value>)>& visit) {
  const auto query = TRY(Query::Open(statement.sql.engine(), statement.stop));
  return Guard([&]() -> Status {
    auto select = ParseSelect(ToDuckSql(text));
    TRY(Planner(statement, *query).Plan(*select->node));
    return query->Run(
        std::move(select),
        {[&](const auto& names, const auto&) -> Status {
           if (names.size() == fields.size()) return {};
           return Fail(Errc::kMalformed, "{} columns are written, but each row has {} values",
                       fields.size(), names.size());
         },
         [&](duckdb::DataChunk& chunk) {
           return VisitRows(query->context(), chunk, fields, RowFormat::kCompacted, visit);
         }});
  });
}

Result<std::vector<Field>> DescribeQuery(Statement& statement, std::string_view text) {
  const auto query = TRY(Query::Open(statement.sql.engine(), statement.stop));
  return Guard([&]() -> Result<std::vector<Field>> {
    auto select = ParseSelect(ToDuckSql(text));
    TRY(Planner(statement, *query).Plan(*select->node));
    const auto prepared = query->connection().Prepare(std::move(select));
    if (prepared->HasError()) return std::unexpected(ErrorOf(prepared->GetErrorObject()));
    std::vector<Field> fields;
    for (const auto& [name, type] : std::views::zip(prepared->GetNames(), prepared->GetTypes()))
      fields.push_back({name, TRY(FromDuckType(type))});
    return fields;
  });
}

}  // namespace freshet
