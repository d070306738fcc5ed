// CREATE, DROP, LIST and DESCRIBE for streams and changelogs.

#include <fmt/ranges.h>

#include <ranges>

#include "sql/table_syntax.h"
#include "stream/options.h"
#include "stream/plan.h"
#include "stream/rights.h"
#include "stream/statements/new_query.h"
#include "stream/statements/new_relation.h"
#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

enum class Wanted : uint8_t { kStream, kChangelog, kEither };

bool Is(Wanted wanted, const Relation& relation) {
  return wanted == Wanted::kEither || relation.keyed() == (wanted == Wanted::kChangelog);
}

// Gives the sink its columns and keys.
Status Derive(NewQuery& draft, NewRelation& made, Wanted wanted) {
  Relation& sink = made.relation;
  const Relation& source = draft.query.source;
  BoundSelect select = draft.select;
  if (wanted == Wanted::kChangelog || !sink.in_topic()) select.AddKeyToItems();
  for (const BoundExpression& item : select.items) {
    Field& column = sink.schema.columns.emplace_back(item.field);
    // A changelog's delete may have nothing but its key.
    if (select.inputs.change && source.in_topic()) column.type.nullable = true;
  }
  const std::vector<BoundExpression> key = KeyOf(select, source);
  std::vector<std::string> key_columns;
  for (const BoundExpression& part : key) {
    if (const auto item = select.ItemOf(part))
      key_columns.push_back(select.items[*item].field.name);
  }
  if (key_columns.size() < key.size()) key_columns.clear();
  if (wanted == Wanted::kChangelog && key_columns.empty())
    return Fail(Errc::kNoPrimaryKey,
                "a changelog needs a primary key: select all of the source's, or give one with "
                "PARTITION BY");
  if (wanted == Wanted::kChangelog) sink.schema.primary_key = key_columns;
  if (!sink.in_topic()) {
    if (wanted == Wanted::kStream) sink.bucket_key = key_columns;
    return {};
  }
  if (source.in_topic() && select.partition_by.empty() && !select.drops_key) {
    if (made.Given("key.format") && sink.key_format != source.key_format &&
        (source.key_type || source.keyed()))
      return Fail(Errc::kInvalidConfig,
                  "without PARTITION BY the key stays as it is, so 'key.format' cannot change it");
    if (!made.Given("key.format") && !made.Given("key.type")) sink.key_format = source.key_format;
    if (!sink.key_type) sink.key_type = source.key_type;
  } else if (!sink.key_type && !key.empty()) {
    sink.key_type = {
        .kind = TypeKind::kRow,
        .children = {std::from_range, key | std::views::transform(&BoundExpression::field)}};
    for (Field& part : sink.key_type->children) part.type.nullable = true;
    if (sink.key_format == Format::kPrimitive && key.size() == 1)
      sink.key_type = auto(sink.key_type->children[0].type);
  }
  return {};
}

Status CreateAs(Streams& streams, Statement& statement, Parser& parser, Wanted wanted,
                const TablePath& path, Properties options) REQUIRES(streams.defining) {
  NewQuery draft = TRY(NewQuery::Parse(streams, statement, parser));
  draft.query.options.merge(TakeQueryOptions(options));
  NewRelation made(streams, statement, path, std::move(options));
  TRY(made.Place(&draft.query.source));
  TRY(Derive(draft, made, wanted));
  TRY(made.Complete());
  draft.query.sink = made.relation;
  draft.query.made_sink = true;
  TRY(draft.Prepare(streams, statement));
  TRY(made.MakeEntity());
  draft.query.sink = made.relation;
  TRY(draft.Launch(streams, statement).transform_error([&](const Error& error) {
    return made.Undo(), error;
  }));
  return ReplyWithQuery(statement, draft.query);
}

Status CreateRelation(Streams& streams, Wanted wanted, Statement& statement) {
  const std::string folded = FoldNames(statement.parser.text());
  Parser parser(folded);
  parser.Take();
  parser.Take();
  const bool optional = parser.Accept("IF NOT EXISTS");
  TablePath path = TRY(parser.Path(statement.session.database));
  path.database = SpellDatabase(statement.backend, path.database);
  Schema schema;
  if (parser.Sees("(")) {
    const char* begin = parser.next().text.begin();
    TRY(parser.Expression({"WITH", "AS"}));
    // The blanks keep an error's place.
    const std::string columns =
        std::string(begin - folded.data(), ' ').append(begin, parser.next().text.begin());
    Parser own(columns);
    Properties none;
    const TableDescriptor table = TRY(ParseTableDefinition(own, none));
    TRY(own.End());
    if (!table.partition_key.empty() || !table.bucket_key.empty() || table.bucket_count ||
        !none.empty())
      return Fail(Errc::kUnsupported,
                  "a stream has its parameters in WITH; for partitions and a bucket key, CREATE "
                  "TABLE first");
    schema = table.schema;
  }
  Properties options = TRY(ParseWith(parser));
  const bool derived = schema.columns.empty() && parser.Accept("AS");
  if (!derived) TRY(parser.End());
  TRY(statement.Check(Operation::kCreate, Resource::Database(path.database)));
  const MutexLock lock(streams.defining);
  if (const auto existing = streams.directory().FindRelation(path))
    return optional ? Status()
                    : Fail(Errc::kTableExists, "the {} {} exists already", existing->kind(),
                           existing->path);
  if (derived) return CreateAs(streams, statement, parser, wanted, path, std::move(options));

  NewRelation made(streams, statement, path, std::move(options));
  made.relation.schema = std::move(schema);
  TRY(made.Place(nullptr));
  TRY(made.Complete());
  if (!Is(wanted, made.relation))
    return Fail(Errc::kInvalidTable,
                "a changelog has a PRIMARY KEY, and a stream has none; CREATE CHANGELOG and CREATE "
                "STREAM make them");
  TRY(made.MakeEntity());
  const Status added = streams.directory().Add(made.relation);
  if (added) return {};
  made.Undo();
  return optional && added.error().code == Errc::kTableExists ? Status() : added;
}

Result<Relation> ParseDeclared(Streams& streams, Statement& statement, Wanted wanted,
                               Operation operation) {
  const TablePath path = TRY(statement.parser.Path(statement.session.database));
  TRY(statement.parser.End());
  const std::optional<Relation> relation = streams.directory().FindRelation(path);
  TRY(statement.Check(operation, Resource::Table(relation ? relation->path : path)));
  if (!relation)
    return Fail(Errc::kTableMissing, "there is no stream or changelog {:.500}", format_as(path));
  if (!Is(wanted, *relation))
    return Fail(Errc::kMalformed, "{} is a {}", relation->path, relation->kind());
  return *relation;
}

Status DropRelation(Streams& streams, Wanted wanted, Statement& statement) {
  const bool optional = statement.parser.Accept("IF EXISTS");
  const MutexLock lock(streams.defining);
  const Result<Relation> relation = ParseDeclared(streams, statement, wanted, Operation::kDrop);
  if (!relation)
    return optional && relation.error().code == Errc::kTableMissing
               ? Status()
               : std::unexpected(relation.error());
  TRY(CheckNoQueryUses(
      streams, fmt::format("{} {}", relation->kind(), relation->path), [&](const Relation& used) {
        return used.SameEntity(*relation) &&
               (relation->made_table || format_as(used.path) == format_as(relation->path));
      }));
  if (relation->made_table) {
    TRY(CheckRight(statement, Operation::kDrop, *relation));
    TRY(statement.backend.catalog.DropTable(relation->table));
    statement.backend.lifecycle.NoteDrop();
  }
  return streams.directory().Remove(*relation);
}

Status ListRelations(Streams& streams, Wanted wanted, Statement& statement) {
  Parser& parser = statement.parser;
  const bool named = parser.Accept("IN DATABASE") || parser.Accept("IN") || parser.Accept("FROM");
  const std::string database =
      SpellDatabase(statement.backend, named ? TRY(parser.Name()) : statement.session.database);
  TRY(parser.End());
  TRY(statement.backend.catalog.GetDatabase(database));
  Listing listing{{"name", "type", "store", "topic", "value_format", "key_format", "key"}};
  for (const Relation& relation : streams.directory().Relations()) {
    if (relation.path.database != database || !Is(wanted, relation) ||
        !statement.Check(Operation::kDescribe, Resource::Table(relation.path)))
      continue;
    const auto format = [&](Format each) {
      return relation.in_topic() ? Listing::Cell(fmt::to_string(each)) : Listing::Cell();
    };
    listing.rows.push_back(
        {relation.path.table, std::string(relation.kind()),
         relation.in_topic() ? relation.store : std::string(kOwnStore), relation.topic,
         format(relation.value_format), format(relation.key_format),
         fmt::to_string(
             fmt::join(relation.KeyFields() | std::views::transform(&Field::name), ", "))});
  }
  return statement.Reply(listing);
}

Status DescribeRelation(Streams& streams, Wanted wanted, Statement& statement) {
  const Relation relation = TRY(ParseDeclared(streams, statement, wanted, Operation::kDescribe));
  const std::vector<Field> key = relation.KeyFields();
  Listing listing{{"name", "type", "null", "key", "comment"}};
  for (Field column : relation.schema.columns) {
    const char* role = std::ranges::contains(key, column.name, &Field::name) ? "PARTITION BY" : "";
    if (std::ranges::contains(relation.schema.primary_key, column.name)) role = "PRIMARY";
    const bool nullable = std::exchange(column.type.nullable, true);
    listing.rows.push_back({column.name, ToString(column.type), nullable ? "YES" : "NO", role,
                            column.comment.value_or("")});
  }
  return statement.Reply(listing);
}

}  // namespace

Result<Relation> FindRelation(Streams& streams, Statement& statement, const TablePath& path,
                              Operation operation) {
  const std::optional<Relation> relation = streams.directory().FindRelation(path);
  if (!relation)
    return Relation::Of(*TRY(FindTable(statement.backend, statement.session.who, operation, path)));
  TRY(CheckRight(statement, operation, *relation));
  return *relation;
}

void RegisterRelationStatements(Sql& sql, Streams& streams) {
  using enum Wanted;
  const auto bound = [&](auto handler, Wanted wanted) {
    return std::bind_front(handler, std::ref(streams), wanted);
  };
  const auto add = [&](Wanted wanted, std::array<std::string_view, 4> words) {
    sql.Register({words[0], bound(DropRelation, wanted)});
    sql.Register({words[1], bound(ListRelations, wanted)});
    sql.Register({words[2], bound(ListRelations, wanted)});
    sql.Register({.words = words[3], .run = bound(DescribeRelation, wanted), .takes = NameFollows});
  };
  sql.Register({"CREATE STREAM", bound(CreateRelation, kStream)});
  sql.Register({"CREATE CHANGELOG", bound(CreateRelation, kChangelog)});
  add(kStream, {"DROP STREAM", "LIST STREAMS", "SHOW STREAMS", "DESCRIBE STREAM"});
  add(kChangelog, {"DROP CHANGELOG", "LIST CHANGELOGS", "SHOW CHANGELOGS", "DESCRIBE CHANGELOG"});
  add(kEither, {"DROP RELATION", "LIST RELATIONS", "SHOW RELATIONS", "DESCRIBE RELATION"});
  sql.Register({.words = "DESCRIBE RELATION COLUMNS",
                .run = bound(DescribeRelation, kEither),
                .takes = NameFollows});
  const auto not_a_table = [&](const SqlSession& session, Parser parser) {
    const Result<TablePath> path = parser.Path(session.database);
    const auto relation =
        path && parser.End() ? streams.directory().FindRelation(*path) : std::nullopt;
    return relation && !relation->is_table();
  };
  for (const char* words : {"DESCRIBE", "DESC"})
    sql.Register({.words = words, .run = bound(DescribeRelation, kEither), .takes = not_a_table});
}

}  // namespace freshet::stream
