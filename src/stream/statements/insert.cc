// INSERT INTO, where it starts a query or writes to a stream that is no table of its own name.

#include <ranges>

#include "base/random.h"
#include "lake/store/store.h"
#include "sql/duck/entry.h"
#include "stream/kafka/topic_writer.h"
#include "stream/plan.h"
#include "stream/statements/new_query.h"
#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

struct Head {
  TablePath path;
  std::vector<std::string> columns;
};

Result<Head> ParseHead(const SqlSession& session, Parser& parser) {
  Head head{TRY(parser.Path(session.database))};
  if (Parser ahead = parser; ahead.Names()) head.columns = TRY(parser.Names());
  return head;
}

// Whether the SELECT that follows names a stream, writes one from a table, or has a clause that
// only a continuous query has.
bool IsContinuous(Streams& streams, const SqlSession& session, const TablePath& sink,
                  Parser parser) {
  if (!parser.Accept("SELECT")) return false;
  const bool into_stream = streams.directory().FindRelation(sink).has_value();
  int depth = 0;
  for (Token token = parser.Take(); token.kind != Token::Kind::kEnd; token = parser.Take()) {
    if (token.Is("(") || token.Is(")")) depth += token.Is("(") ? 1 : -1;
    if (token.Is("DISTINCT")) parser.Accept("FROM");
    if (depth != 0) continue;
    if ((token.Is("PARTITION") && parser.Sees("BY")) || (token.Is("WITH") && parser.Sees("(")) ||
        (token.Is("EMIT") && parser.Sees("CHANGES")))
      return true;
    if (!token.Is("FROM") && !token.Is("JOIN")) continue;
    Parser ahead = parser;
    const Result<TablePath> source = ahead.Path(session.database);
    if (source && !ahead.Sees("(") && (into_stream || streams.directory().FindRelation(*source)))
      return true;
  }
  return false;
}

// The rows of an ordinary query, in one Kafka transaction.
Status Produce(Streams& streams, Statement& statement, const Relation& sink,
               std::span<const size_t> targets) {
  const Context context = streams.ContextOf(statement);
  const std::vector<Field>& columns = sink.schema.columns;
  const std::vector<Field> fields(
      std::from_range, targets | std::views::transform([&](size_t i) { return columns[i]; }));
  std::vector<Field> key_fields = sink.KeyFields();
  std::vector<size_t> key_columns;
  for (const Field& part : key_fields) {
    if (const auto column = sink.schema.Find(part.name);
        column && columns[*column].type.kind == part.type.kind)
      key_columns.push_back(*column);
  }
  if (key_columns.size() < key_fields.size()) {
    key_columns.clear();
    key_fields.clear();
    for (const std::string& name : sink.schema.primary_key)
      key_fields.push_back(columns[key_columns.emplace_back(*sink.schema.Find(name))]);
  }
  const auto producer = TRY(OpenProducer(context, sink.store, "freshet-" + NewUuid(), {}));
  const auto writer = TRY(TopicWriter::Open(context, *producer, sink, key_fields));
  const Record origin{.time = context.clock.Now()};
  std::vector<Value> row(columns.size());
  std::vector<Value> key(key_columns.size());
  int64_t count = 0;
  TRY(VisitQuery(statement, statement.parser.Rest(), fields, [&](std::span<const Value> values) {
    for (const auto& [column, value] : std::views::zip(targets, values)) row[column] = value;
    for (auto&& [part, column] : std::views::zip(key, key_columns)) part = row[column];
    ++count;
    return writer->Add({origin, row, key});
  }));
  TRY(producer->Commit());
  return statement.Reply({{Listing::Number("rows")}, {{count}}});
}

Status Insert(Streams& streams, Statement& statement) {
  Parser& parser = statement.parser;
  Parser after_name = parser;
  TRY(after_name.Path(""));
  const Head head = TRY(ParseHead(statement.session, parser));
  const Relation sink = TRY(FindRelation(streams, statement, head.path, Operation::kWrite));
  const std::vector<size_t> targets = TRY(TargetsOf(sink, head.columns));
  if (!IsContinuous(streams, statement.session, head.path, parser)) {
    if (sink.in_topic()) return Produce(streams, statement, sink, targets);
    return RunByDuck(statement, fmt::format("INSERT INTO {}.{} {}", QuoteName(sink.path.database),
                                            QuoteName(sink.topic), after_name.Rest()));
  }
  const MutexLock lock(streams.defining);
  NewQuery draft = TRY(NewQuery::Parse(streams, statement, parser));
  draft.query.sink = sink;
  for (const size_t column : std::span(targets).first(head.columns.size()))
    draft.query.targets.push_back(sink.schema.columns[column].name);
  TRY(draft.Prepare(streams, statement));
  if (sink.in_topic()) {
    TRY(ShapeOf(streams.ContextOf(statement), sink));
  } else {
    job::Allowance unused(statement.backend.supervisor.memory(), 0);
    TRY(OpenTableSink(streams.ContextOf(statement), draft.query, unused));
  }
  TRY(draft.Launch(streams, statement));
  return ReplyWithQuery(statement, draft.query);
}

}  // namespace

void RegisterInsert(Sql& sql, Streams& streams) {
  sql.Register({.words = "INSERT INTO",
                .run = std::bind_front(Insert, std::ref(streams)),
                .takes = [&](const SqlSession& session, Parser parser) {
                  const Result<Head> head = ParseHead(session, parser);
                  if (!head) return false;
                  const std::optional<Relation> sink = streams.directory().FindRelation(head->path);
                  return (sink && !sink->is_table()) ||
                         IsContinuous(streams, session, head->path, parser);
                }});
}

}  // namespace freshet::stream
