// CREATE, ALTER and DROP for databases, tables and partitions.

#include <boost/algorithm/string/predicate.hpp>

#include "sql/drafts.h"
#include "sql/duck/entry.h"
#include "sql/statements.h"
#include "sql/table_syntax.h"

namespace freshet {
namespace {

IfExists ParseIfExists(Parser& parser) {
  return parser.Accept("IF NOT EXISTS") ? IfExists::kIgnore : IfExists::kFail;
}
IfMissing ParseIfMissing(Parser& parser) {
  return parser.Accept("IF EXISTS") ? IfMissing::kIgnore : IfMissing::kFail;
}

// Null if it is missing, and IF EXISTS comes first.
Result<std::shared_ptr<const TableInfo>> ParseTableIfExists(Statement& statement,
                                                            Operation operation) {
  const bool optional = statement.parser.Accept("IF EXISTS");
  auto table = statement.ParseTable(operation);
  if (!table && optional &&
      (table.error().code == Errc::kTableMissing || table.error().code == Errc::kDatabaseMissing))
    return nullptr;
  return table;
}

Result<PropertyChanges> ParseChanges(Parser& parser) {
  PropertyChanges changes;
  if (parser.Accept("SET")) {
    changes.append_range(TRY(parser.Options()));
  } else {
    TRY(parser.Expect("RESET ("));
    do {
      changes.emplace_back(TRY(parser.Literal()), std::nullopt);
    } while (parser.Accept(","));
    TRY(parser.Expect(")"));
  }
  TRY(parser.End());
  return changes;
}

Status CreateDatabase(Statement& statement) {
  Parser& parser = statement.parser;
  const IfExists if_exists = ParseIfExists(parser);
  const std::string name = TRY(parser.Name());
  DatabaseDescriptor database;
  if (parser.Accept("COMMENT")) database.comment = TRY(parser.Literal());
  if (parser.Accept("WITH") || parser.Accept("PROPERTIES"))
    database.custom_properties = TRY(parser.Options());
  TRY(parser.End());
  TRY(statement.Check(Operation::kCreate, Resource::Cluster()));
  return statement.backend.catalog.CreateDatabase(name, std::move(database), if_exists);
}

Status AlterDatabase(Statement& statement) {
  const std::string name = SpellDatabase(statement.backend, TRY(statement.parser.Name()));
  TRY(statement.Check(Operation::kAlter, Resource::Database(name)));
  return statement.backend.catalog.AlterDatabase(name, TRY(ParseChanges(statement.parser)),
                                                 std::nullopt, IfMissing::kFail);
}

Status DropDatabase(Statement& statement) {
  Parser& parser = statement.parser;
  const IfMissing if_missing = ParseIfMissing(parser);
  const std::string name = SpellDatabase(statement.backend, TRY(parser.Name()));
  const bool cascade = !parser.Accept("RESTRICT") && parser.Accept("CASCADE");
  TRY(parser.End());
  TRY(statement.Check(Operation::kDrop, Resource::Database(name)));
  TRY(statement.backend.catalog.DropDatabase(name, if_missing,
                                             cascade ? IfNotEmpty::kCascade : IfNotEmpty::kFail));
  statement.backend.lifecycle.NoteDrop();
  return {};
}

Status CreateTable(Statement& statement) {
  Parser& parser = statement.parser;
  Catalog& catalog = statement.backend.catalog;
  const IfExists if_exists = ParseIfExists(parser);
  TablePath path = TRY(parser.Path(statement.session.database));
  path.database = SpellDatabase(statement.backend, path.database);
  Properties options;
  TableDescriptor table = TRY(ParseTableDefinition(parser, options));
  const std::string_view query = parser.Accept("AS") ? parser.Rest() : "";
  TRY(parser.End());
  TRY(statement.Check(Operation::kCreate, Resource::Database(path.database)));
  TRY(CheckNoStreamIsNamed(statement, path));
  if (table.schema.columns.empty()) {
    if (query.empty()) return parser.Expected("columns in brackets, or AS and a query");
    table.schema.columns = TRY(DescribeQuery(statement, query));
  }
  TRY(ApplyOptions(std::move(options), table));
  // The reader gives the fields their ids, and knows the limits of a schema.
  table = TRY(ParseTableDescriptor(ToJson(table)));
  if (query.empty()) {
    TRY(catalog.CreateTable(path, std::move(table), if_exists));
    statement.backend.lifecycle.RollPartitions(path);
    return {};
  }
  const Status created = CreateTableAs(statement, path, std::move(table), query);
  const bool exists =
      !created && created.error().code == Errc::kTableExists && catalog.GetTable(path);
  return exists && if_exists == IfExists::kIgnore ? Status() : created;
}

Status DropTable(Statement& statement) {
  const auto table = TRY(ParseTableIfExists(statement, Operation::kDrop));
  TRY(statement.parser.End());
  if (table) TRY(statement.backend.catalog.DropTable(table->path, IfMissing::kIgnore));
  statement.backend.lifecycle.NoteDrop();
  return {};
}

Status ChangePartition(Statement& statement, const TableInfo& table, bool add) {
  Parser& parser = statement.parser;
  const IfExists if_exists = ParseIfExists(parser);
  const IfMissing if_missing = ParseIfMissing(parser);
  TRY(parser.Expect("PARTITION"));
  PartitionSpec spec;
  for (const auto& [column, value] : TRY(parser.Options()))
    spec.emplace_back(table.descriptor.schema.columns[TRY(FindColumn(table, column))].name, value);
  TRY(parser.End());
  TRY(statement.Check(Operation::kWrite, Resource::Table(table.path)));
  if (add) return statement.backend.catalog.CreatePartition(table.path, spec, if_exists);
  TRY(statement.backend.catalog.DropPartition(table.path, spec, if_missing));
  statement.backend.lifecycle.NoteDrop();
  return {};
}

Result<Alteration> ParseNewColumns(Parser& parser) {
  Alteration alteration;
  const bool listed = parser.Accept("(");
  do {
    bool in_key = false;
    Field column = TRY(ParseColumn(parser, in_key));
    if (in_key) return Fail(Errc::kInvalidAlteration, "a table's primary key cannot be changed");
    std::string type = ToJson(column.type);
    alteration.columns.emplace_back(std::move(column), std::move(type));
  } while (parser.Accept(", ADD COLUMN") || parser.Accept(","));
  if (listed) TRY(parser.Expect(")"));
  TRY(parser.End());
  return alteration;
}

Status EnableFeature(Parser& parser, const TableInfo& table) {
  if (!boost::iequals(TRY(parser.Literal()), "BATCH_DELETE"))
    return Fail(Errc::kUnsupported,
                "the only feature is BATCH_DELETE; a sequence column is chosen in CREATE TABLE, by "
                "function_column.sequence_col");
  if (!table.keyed())
    return Fail(Errc::kNoPrimaryKey, "batch delete needs a primary key, which table {} lacks",
                table.path);
  return parser.End();
}

Status AlterTable(Statement& statement) {
  Parser& parser = statement.parser;
  const auto table = TRY(ParseTableIfExists(statement, Operation::kDescribe));
  if (!table) return {};
  if (parser.Sees("ADD PARTITION (") || parser.Sees("ADD IF NOT EXISTS PARTITION") ||
      parser.Sees("DROP PARTITION") || parser.Sees("DROP IF EXISTS PARTITION"))
    return ChangePartition(statement, *table, parser.Take().Is("ADD"));

  TRY(statement.Check(Operation::kAlter, Resource::Table(table->path)));
  if (parser.Accept("TIER NOW")) return TierNow(statement, table);
  if (parser.Accept("ADD ROLLUP")) return AddRollups(statement, *table);
  if (parser.Accept("DROP ROLLUP")) return DropRollups(statement, *table);
  if (parser.Accept("ENABLE FEATURE")) return EnableFeature(parser, *table);
  Alteration alteration;
  if (parser.Accept("ADD COLUMN") || parser.Accept("ADD")) {
    alteration = TRY(ParseNewColumns(parser));
  } else if (parser.Sees("SET") || parser.Sees("RESET")) {
    alteration.properties = TRY(ParseChanges(parser));
  } else {
    return Fail(Errc::kInvalidAlteration,
                "ALTER TABLE can add columns, add or drop partitions and rollups, and SET or RESET "
                "options; nothing can be renamed, and a column cannot be dropped or changed");
  }
  for (const auto& [name, value] : alteration.properties) {
    for (const std::string_view fixed :
         {"bucket.", "fields.", "function_column.", "auto-increment."}) {
      if (name.starts_with(fixed))
        return Fail(Errc::kInvalidAlteration, "the option '{}' cannot be altered", name);
    }
  }
  TRY(statement.backend.catalog.AlterTable(table->path, alteration, IfMissing::kFail));
  statement.backend.lifecycle.RollPartitions(table->path);
  return {};
}

}  // namespace

void RegisterDefinitions(Sql& sql) {
  sql.Register({"CREATE DATABASE", CreateDatabase});
  sql.Register({"ALTER DATABASE", AlterDatabase});
  sql.Register({"DROP DATABASE", DropDatabase});
  sql.Register({"CREATE TABLE", CreateTable});
  sql.Register({"ALTER TABLE", AlterTable});
  sql.Register({"DROP TABLE", DropTable});
}

}  // namespace freshet
