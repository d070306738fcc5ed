// Statements that define and list rollups. A materialized view is a rollup with a query of its own.

#include <fmt/ranges.h>

#include <ranges>

#include "format/value.h"
#include "job/backend.h"
#include "sql/duck/entry.h"
#include "sql/statements.h"

namespace freshet {
namespace {

bool CanBeMeasured(const TableInfo& table, const Field& column) {
  const TableDescriptor& descriptor = table.descriptor;
  const auto among = [&](const std::vector<std::string>& key) {
    return std::ranges::contains(key, column.name);
  };
  return IsNumber(column.type) && !among(descriptor.schema.primary_key) &&
         !among(descriptor.partition_key) && !among(descriptor.bucket_key);
}

// Doris lists keys and then values, which its tables tell apart. Here the values are the calls of
// aggregates, or where there is none the numbers at the end of the list.
Result<std::string> ParseRollupList(Parser& parser, const TableInfo& table) {
  std::vector<const Field*> columns;
  std::vector<std::string> items;
  TRY(parser.Expect("("));
  do {
    const std::string_view item = TRY(parser.Expression());
    Parser alone(item);
    if (const auto name = alone.Name(); name && alone.End()) {
      columns.push_back(&table.descriptor.schema.columns[TRY(FindColumn(table, *name))]);
      items.push_back(QuoteName(columns.back()->name));
    } else {
      items.emplace_back(item);
    }
  } while (parser.Accept(","));
  TRY(parser.Expect(")"));
  for (size_t i = columns.size() == items.size() ? items.size() - 1 : 0;
       i > 0 && CanBeMeasured(table, *columns[i]); --i)
    items[i] = fmt::format("sum({0}) AS {0}, min({0}), max({0}), count({0})", items[i]);
  return fmt::format("SELECT {} FROM {}.{} GROUP BY ALL", fmt::join(items, ", "),
                     QuoteName(table.path.database), QuoteName(table.path.table));
}

// DROP and SHOW name a view by `view ON table`, or else by `view` or `database.view`.
Result<std::shared_ptr<const TableInfo>> ParseOwner(Statement& statement, const TablePath& view) {
  if (statement.parser.Accept("ON")) return statement.ParseTable(Operation::kAlter);
  const auto rollup = TRY(statement.sql.rollups().Named(view));
  if (!rollup) return Fail(Errc::kTableMissing, "there is no materialized view {}", view);
  auto table = TRY(statement.backend.catalog.GetTable(rollup->table));
  TRY(CheckTableBehind(statement.backend, statement.session.who, Operation::kAlter, view,
                       table->path));
  return table;
}

Status CreateView(Statement& statement) {
  Parser& parser = statement.parser;
  const bool optional = parser.Accept("IF NOT EXISTS");
  const TablePath path = TRY(parser.Path(""));
  TRY(parser.Expect("AS"));
  Rollup rollup = TRY(DefineRollup(statement, parser.Rest()));
  rollup.name = path.table;
  const std::string database = TRY(statement.backend.catalog.GetTable(rollup.table))->path.database;
  if (!path.database.empty() && SpellDatabase(statement.backend, path.database) != database)
    return Fail(Errc::kMalformed,
                "a materialized view belongs to its table's database, which is {}", database);
  if (statement.backend.catalog.GetTable({database, rollup.name}))
    return Fail(Errc::kTableExists, "there is a table named {}.{}", database, rollup.name);
  const Status added = statement.sql.rollups().Add({std::move(rollup)});
  return !added && optional && added.error().code == Errc::kTableExists ? Status() : added;
}

Status DropView(Statement& statement) {
  const bool optional = statement.parser.Accept("IF EXISTS");
  const TablePath view = TRY(statement.parser.Path(statement.session.database));
  const Status dropped = ParseOwner(statement, view).and_then([&](const auto& table) -> Status {
    TRY(statement.parser.End());
    return statement.sql.rollups().Remove(table->id, std::array{view.table});
  });
  return !dropped && optional && dropped.error().code == Errc::kTableMissing ? Status() : dropped;
}

Status ShowOfDatabase(Statement& statement) {
  const auto tables = TRY(ParseTablesOfDatabase(statement));
  TRY(statement.parser.End());
  return ShowRollups(statement, tables);
}

Status ShowOfTable(Statement& statement) {
  if (!statement.parser.Accept("FROM")) return ShowOfDatabase(statement);
  const auto table = TRY(statement.ParseTable(Operation::kDescribe));
  TRY(statement.parser.End());
  return ShowRollups(statement, std::array{table});
}

}  // namespace

Status AddRollups(Statement& statement, const TableInfo& table) {
  Parser& parser = statement.parser;
  std::vector<Rollup> rollups;
  do {
    std::string name = TRY(parser.Name());
    rollups.emplace_back(TRY(DefineRollup(statement, TRY(ParseRollupList(parser, table))))).name =
        std::move(name);
    // These tell Doris how to build it.
    if (parser.Accept("FROM")) TRY(parser.Name());
    if (parser.Accept("PROPERTIES")) TRY(parser.Options());
  } while (parser.Accept(", ADD ROLLUP") || parser.Accept(","));
  TRY(parser.End());
  return statement.sql.rollups().Add(std::move(rollups));
}

Status DropRollups(Statement& statement, const TableInfo& table) {
  std::vector<std::string> names;
  do {
    names.push_back(TRY(statement.parser.Name()));
  } while (statement.parser.Accept(","));
  TRY(statement.parser.End());
  return statement.sql.rollups().Remove(table.id, names);
}

Status ShowRollups(Statement& statement, std::span<const std::shared_ptr<const TableInfo>> tables) {
  const auto number = Listing::Number;
  Listing listing{{"table", "rollup", "state", "groups", "measures", "conditions",
                   number("rowsets"), number("built"), number("rows")}};
  const auto list = [](const std::vector<std::string>& items) {
    return fmt::to_string(fmt::join(items, ", "));
  };
  for (const auto& table : tables) {
    for (const auto& rollup : statement.sql.rollups().Of(table->id)) {
      std::vector<int64_t> built;
      int64_t rowsets = 0;
      for (const auto& [bucket, partition] : TRY(statement.backend.tables.BucketsOf(*table))) {
        for (const RowsetMeta& rowset : TRY(statement.backend.tables.RowsetsOf(bucket->id()))) {
          if (rowset.stale_since) continue;
          ++rowsets;
          if (rowset.companions.contains(rollup->id))
            built.push_back(rowset.companions.at(rollup->id));
        }
      }
      std::string state = std::ssize(built) == rowsets ? "FINISHED" : "RUNNING";
      if (std::erase(built, RowsetMeta::kUnknown) > 0) state = "FAILED";
      listing.rows.push_back({table->path.table, rollup->name, state, list(rollup->groups),
                              list(rollup->measures), list(rollup->conditions), rowsets,
                              std::ssize(built),
                              std::ranges::fold_left(built, int64_t{0}, std::plus())});
    }
  }
  return statement.Reply(listing);
}

void RegisterRollupStatements(Sql& sql) {
  sql.Register({"CREATE MATERIALIZED VIEW", CreateView});
  sql.Register({"DROP MATERIALIZED VIEW", DropView});
  sql.Register({"SHOW ROLLUPS", ShowOfTable});
  sql.Register({"SHOW MATERIALIZED VIEWS", ShowOfDatabase});
  sql.Register({"SHOW ALTER TABLE ROLLUP", ShowOfDatabase});
  sql.Register({"SHOW ALTER TABLE MATERIALIZED VIEW", ShowOfDatabase});
}

}  // namespace freshet
