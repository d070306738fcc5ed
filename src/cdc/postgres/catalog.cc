#include "cdc/postgres/catalog.h"

#include "base/units.h"
#include "cdc/postgres/parts.h"
#include "cdc/postgres/values.h"
#include "sql/lexer.h"

namespace freshet::cdc::postgres {
namespace {

// A deferred key may be had by two rows for a while, so it is none.
constexpr auto kRelations = R"(
  SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relpersistence = 'p',
    has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
    pg_has_role(c.relowner, 'USAGE'), row_security_active(c.oid), c.relreplident,
    array_to_string(p.indkey[0:p.indnkeyatts - 1], ','), array_to_string(r.indkey[0:r.indnkeyatts - 1], ','),
    greatest(c.reltuples, 0)::int8,
    CASE WHEN c.relispartition THEN
      (SELECT string_agg(relid::oid::text, ',') FROM pg_partition_ancestors(c.oid) WHERE relid <> c.oid) END
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_index p ON p.indrelid = c.oid AND p.indisprimary AND p.indimmediate
    LEFT JOIN pg_index r ON r.indrelid = c.oid AND r.indisreplident AND c.relreplident = 'i'
  WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
    AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
    AND n.nspname NOT IN ('pg_catalog', 'information_schema'))";

// Domains nest no deeper than this in practice. Beyond it, the text is kept.
constexpr int kMaxTypeDepth = 32;

}  // namespace

std::string QuotedName(const TableName& name) {
  return QuoteName(name.schema) + "." + QuoteName(name.table);
}

TableName Catalog::NameOf(std::string schema, std::string table) const {
  return {spec_.source.Flag("table-id.include-database", false) ? spec_.database : "",
          std::move(schema), std::move(table)};
}

Result<std::vector<Relation>> Catalog::Relations() {
  std::vector<Connection::Row> rows = TRY(connection_.Query(kRelations));
  std::erase_if(
      rows, [&](const Connection::Row& row) { return !spec_.Captures(NameOf(*row[1], *row[2])); });
  std::set<std::string> matched;
  for (const Connection::Row& row : rows) matched.insert(*row[0]);
  std::vector<Relation> relations;
  for (const Connection::Row& row : rows) {
    if (std::ranges::any_of(SplitList(row[12].value_or("")),
                            [&](const auto& oid) { return matched.contains(oid); }))
      continue;
    const TableName name = NameOf(*row[1], *row[2]);
    const char identity = row[8]->at(0);
    const std::optional<std::string>& key = row[9] ? row[9] : row[10];
    relations.push_back({.name = name,
                         .oid = *row[0],
                         .quoted = QuotedName(name),
                         .partitioned = row[3] == "t",
                         .logged = row[4] == "t",
                         .readable = row[5] == "t",
                         .owned = row[6] == "t",
                         .secured = row[7] == "t",
                         .identity = identity,
                         .has_primary_key = row[9].has_value(),
                         .key = SplitList(key.value_or("")),
                         .identified = identity == 'f' || (identity == 'd' && key) ||
                                       (identity == 'i' && key && key == row[10]),
                         .estimated_rows = std::stoll(*row[11])});
  }
  return relations;
}

Result<std::vector<ShapePtr>> Catalog::Shapes(std::span<const Relation> relations) {
  std::map<std::string, std::vector<Connection::Row>> columns;
  for (Connection::Row& row : TRY(connection_.Query(fmt::format(
           "SELECT attrelid, attnum, attname, atttypid, atttypmod "
           "FROM pg_attribute WHERE attrelid = ANY('{{{}}}'::oid[]) AND attnum > 0 AND NOT "
           "attisdropped AND attgenerated IN ('', '{}') ORDER BY 1, 2",
           fmt::join(relations | std::views::transform(&Relation::oid), ","),
           connection_.version() >= 180'000 && !HasOwnPublication(spec_) ? "s" : ""))))
    columns[*row[0]].push_back(std::move(row));
  std::vector<ShapePtr> shapes;
  for (const Relation& relation : relations) {
    Shape shape{.name = relation.name, .partial = relation.identity != 'f', .detail = relation.oid};
    const std::vector<Connection::Row>& rows = columns[relation.oid];
    for (const Connection::Row& row : rows)
      TRY(AddColumn(shape, *row[2], std::stoul(*row[3]), std::stoi(*row[4])));
    for (const std::string& number : relation.key) {
      const auto found =
          std::ranges::find(rows, number, [](const Connection::Row& row) { return *row[1]; });
      if (found == rows.end())
        return Fail(Errc::kInvalidTable,
                    "the key of {} has a generated column, which the log lacks", shape.name);
      shape.key.push_back(found - rows.begin());
    }
    shapes.push_back(std::make_shared<Shape>(std::move(shape)));
  }
  return shapes;
}

Result<Catalog::Type> Catalog::Resolve(uint32_t oid) {
  if (types_.contains(oid)) return types_[oid];
  Type type;
  std::string next = fmt::to_string(oid);
  for (int depth = 0; depth < kMaxTypeDepth; ++depth) {
    const std::vector<Connection::Row> rows = TRY(connection_.Query(
        "SELECT typname, typnamespace = 11 OR typname = 'hstore', nullif(typbasetype, 0), "
        "typtypmod, "
        "CASE WHEN typinput = 'array_in'::regproc AND typdelim = ',' THEN typelem END FROM pg_type "
        "WHERE oid = " +
        next));
    // It has been dropped since, or is an array of arrays.
    if (rows.empty() || (rows[0][4] && !rows[0][2] && type.array)) break;
    const Connection::Row& row = rows[0];
    if (type.modifier < 0) type.modifier = std::stoi(*row[3]);
    if (!row[2] && !row[4]) {
      if (row[1] == "t") type.name = *row[0];
      break;
    }
    type.array = type.array || !row[2];
    next = row[2] ? *row[2] : *row[4];
  }
  return types_[oid] = type;
}

Status Catalog::AddColumn(Shape& shape, std::string name, uint32_t type, int32_t modifier) {
  const Type found = TRY(Resolve(type));
  DataType ours = TypeOf(found.name, modifier < 0 ? found.modifier : modifier, spec_.source);
  if (found.array) ours = {.kind = TypeKind::kArray, .children = {{"", ours}}};
  shape.columns.push_back({std::move(name), std::move(ours)});
  // Only these have a text that their type does not tell how to read.
  const bool special = found.name == "interval" || found.name == "money" || found.name == "hstore";
  shape.natives.push_back({special ? found.name : ""});
  return {};
}

}  // namespace freshet::cdc::postgres
