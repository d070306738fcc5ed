// SHOW and DESCRIBE for what the catalog and the rowset store hold.

#include <fmt/ranges.h>

#include <ranges>

#include "job/backend.h"
#include "sql/duck/entry.h"
#include "sql/statements.h"
#include "sql/table_syntax.h"

namespace freshet {
namespace {

using Cell = Listing::Cell;

Status ShowDatabases(Statement& statement) {
  TRY(statement.parser.End());
  Listing listing{{"database"}};
  // Whoever is granted just a table must be able to find it.
  std::set<std::string> with_own_tables;
  for (const auto& table : statement.backend.catalog.AllTables()) {
    if (statement.Check(Operation::kDescribe, Resource::Table(table->path)))
      with_own_tables.insert(table->path.database);
  }
  for (const DatabaseInfo& database : statement.backend.catalog.ListDatabases()) {
    if (with_own_tables.contains(database.name) ||
        statement.Check(Operation::kDescribe, Resource::Database(database.name)))
      listing.rows.push_back({database.name});
  }
  return statement.Reply(listing);
}

Status ShowTables(Statement& statement) {
  Listing listing{{"table"}};
  for (const auto& table : TRY(ParseTablesOfDatabase(statement)))
    listing.rows.push_back({table->path.table});
  TRY(statement.parser.End());
  return statement.Reply(listing);
}

Result<std::shared_ptr<const TableInfo>> ParseLastTable(Statement& statement) {
  std::ignore = statement.parser.Accept("FROM") || statement.parser.Accept("IN");
  auto table = TRY(statement.ParseTable(Operation::kDescribe));
  TRY(statement.parser.End());
  return table;
}

std::string PartitionLabel(const TableInfo& table, const std::vector<std::string>& values) {
  const auto pair = [](const std::string& column, const std::string& value) {
    return column + "=" + value;
  };
  return fmt::to_string(
      fmt::join(std::views::zip_transform(pair, table.descriptor.partition_key, values), "/"));
}

Status ShowPartitions(Statement& statement) {
  const auto table = TRY(ParseLastTable(statement));
  Listing listing{{"partition"}};
  for (const PartitionInfo& partition : TRY(statement.backend.catalog.ListPartitions(*table, {})))
    listing.rows.push_back({PartitionLabel(*table, partition.values)});
  return statement.Reply(listing);
}

Status ShowCreateTable(Statement& statement) {
  const auto table = TRY(ParseLastTable(statement));
  return statement.Reply({{"statement"}, {{ToCreateStatement(table->path, table->descriptor)}}});
}

Status ShowColumns(Statement& statement) {
  const auto table = TRY(ParseLastTable(statement));
  const TableDescriptor& descriptor = table->descriptor;
  Listing listing{{"name", "type", "null", "key", "comment"}};
  for (Field column : descriptor.schema.columns) {
    if (column.name == kSequenceColumn && !statement.session.show_hidden_columns) continue;
    std::vector<std::string_view> keys;
    if (std::ranges::contains(descriptor.schema.primary_key, column.name))
      keys.emplace_back("PRIMARY");
    if (std::ranges::contains(descriptor.partition_key, column.name))
      keys.emplace_back("PARTITION");
    if (std::ranges::contains(descriptor.bucket_key, column.name)) keys.emplace_back("BUCKET");
    const bool nullable = std::exchange(column.type.nullable, true);
    listing.rows.push_back({column.name, ToString(column.type), nullable ? "YES" : "NO",
                            fmt::to_string(fmt::join(keys, ", ")), column.comment.value_or("")});
  }
  if (table->keyed() && statement.session.show_hidden_columns)
    listing.rows.push_back({std::string(kDeleteSignColumn), "TINYINT", "NO", "", ""});
  return statement.Reply(listing);
}

Status Describe(Statement& statement) {
  Parser& parser = statement.parser;
  if (parser.Sees("SELECT") || parser.Sees("FROM") || parser.Sees("WITH") || parser.Sees("("))
    return RunByDuck(statement, parser.text());
  parser.Accept("TABLE");
  if (Parser ahead = parser; !ahead.Path("") || !ahead.Accept("ALL") || !ahead.End())
    return ShowColumns(statement);
  return ShowRollups(statement, std::array{TRY(statement.ParseTable(Operation::kDescribe))});
}

Status ShowRowsets(Statement& statement) {
  const auto table = TRY(ParseLastTable(statement));
  const auto number = Listing::Number;
  Listing listing{{"partition", number("bucket"), "rowset", "state", number("start_offset"),
                   number("end_offset"), number("rows"), number("deletes"), number("supersedes"),
                   number("bytes"), "created", "stale_since", "set_aside"}};
  for (const auto& [bucket, partition] : TRY(statement.backend.tables.BucketsOf(*table))) {
    for (const RowsetMeta& meta : TRY(statement.backend.tables.RowsetsOf(bucket->id()))) {
      const auto range = [](OffsetRange offsets) {
        return fmt::format("{}-{}", offsets.begin, offsets.end);
      };
      listing.rows.push_back(
          {PartitionLabel(*table, partition), bucket->id().index, meta.id,
           meta.stale_since ? "stale" : "live", format_as(meta.version.begin),
           format_as(meta.version.end), meta.rows, meta.deletes, meta.supersedes, meta.bytes,
           Listing::Time(meta.created),
           meta.stale_since ? Listing::Time(*meta.stale_since) : Cell(),
           fmt::to_string(fmt::join(meta.set_aside | std::views::transform(range), ", "))});
    }
  }
  return statement.Reply(listing);
}

}  // namespace

Result<std::vector<std::shared_ptr<const TableInfo>>> ParseTablesOfDatabase(Statement& statement) {
  Parser& parser = statement.parser;
  const std::string database = SpellDatabase(
      statement.backend, parser.Accept("FROM") || parser.Accept("IN") ? TRY(parser.Name())
                                                                      : statement.session.database);
  std::vector<std::shared_ptr<const TableInfo>> tables;
  for (const std::string& name : TRY(statement.backend.catalog.ListTables(database))) {
    auto table = statement.backend.catalog.GetTable({database, name});
    if (table && statement.Check(Operation::kDescribe, Resource::Table({database, name})))
      tables.push_back(*table);
  }
  return tables;
}

void RegisterListings(Sql& sql) {
  sql.Register({"SHOW", [](Statement& statement) -> Status {
                  return statement.parser.Expected(
                      "DATABASES, TABLES, COLUMNS, PARTITIONS, CREATE TABLE, ROWSETS, ROLLUPS, "
                      "LOAD, TIERING, SKEW, QUERIES, VARIABLES or BACKGROUND");
                }});
  sql.Register({"SHOW DATABASES", ShowDatabases});
  sql.Register({"SHOW TABLES", ShowTables});
  sql.Register({"SHOW PARTITIONS", ShowPartitions});
  sql.Register({"SHOW CREATE TABLE", ShowCreateTable});
  sql.Register({"SHOW COLUMNS", ShowColumns});
  sql.Register({"SHOW ROWSETS", ShowRowsets});
  sql.Register({"DESCRIBE", Describe});
  sql.Register({"DESC", Describe});
}

}  // namespace freshet
