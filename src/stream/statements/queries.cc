// LIST, DESCRIBE, TERMINATE, RESTART and DROP for continuous queries.

#include <boost/algorithm/string/predicate.hpp>

#include "stream/faults.h"
#include "stream/options.h"
#include "stream/rights.h"
#include "stream/statements/new_query.h"
#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

bool MaySee(Statement& statement, const QueryDefinition& query) {
  return CheckRight(statement, Operation::kDescribe, query.sink).has_value();
}

Status Show(Streams& streams, Statement& statement,
            std::span<const std::shared_ptr<RunningQuery>> queries) {
  const auto number = Listing::Number;
  Listing listing{{"id", "state", "source", "sink", number("lag"), number("rate"), number("read"),
                   number("written"), number("skipped"), "error", "failed", "next_attempt", "owner",
                   "query", number("server")}};
  for (const auto& [query, state, counts, lag, rate, error, next_attempt, server] :
       streams.Reports(queries)) {
    if (!MaySee(statement, query)) continue;
    const Listing::Cell none;
    const bool source_visible =
        CheckRight(statement, Operation::kDescribe, query.source).has_value();
    const auto of_source = [&](const std::string& text) { return source_visible ? text : none; };
    listing.rows.push_back({query.id, fmt::to_string(state),
                            of_source(format_as(query.source.path)), format_as(query.sink.path),
                            lag ? *lag : none, rate, counts.read, counts.written, counts.skipped,
                            error ? of_source(error->message) : none,
                            error ? Listing::Time(error->time) : none,
                            next_attempt.transform(Listing::Time).value_or(none), query.owner.user,
                            of_source(query.text), server});
  }
  return statement.Reply(listing);
}

Status ListQueries(Streams& streams, Statement& statement) {
  // DeltaStream lists the terminated ones only with 'all'.
  TRY(CheckKnown(TRY(ParseWith(statement.parser)), std::to_array<std::string_view>({"all"})));
  TRY(statement.parser.End());
  return Show(streams, statement, streams.Queries());
}

Status DescribeQuery(Streams& streams, Statement& statement) {
  const auto query = TRY(FindQuery(streams, statement, TRY(ParseLooseName(statement.parser))));
  TRY(statement.parser.End());
  return Show(streams, statement, std::array{query});
}

Result<std::shared_ptr<RunningQuery>> ParseOwnQuery(Streams& streams, Statement& statement) {
  auto query = TRY(FindQuery(streams, statement, TRY(ParseLooseName(statement.parser))));
  TRY(CheckRight(statement, Operation::kWrite, query->definition().sink));
  return query;
}

Status Terminate(Streams& streams, Statement& statement) {
  const MutexLock lock(streams.defining);
  const auto query = TRY(ParseOwnQuery(streams, statement));
  TRY(statement.parser.End());
  const QueryDefinition& read = query->definition();
  QueryDefinition definition = read;
  definition.terminated = true;
  return streams.Change(read, definition);
}

Status Restart(Streams& streams, Statement& statement) {
  const MutexLock lock(streams.defining);
  const auto query = TRY(ParseOwnQuery(streams, statement));
  Properties given = TRY(ParseWith(statement.parser));
  TRY(statement.parser.End());
  const QueryDefinition& read = query->definition();
  QueryDefinition definition = read;
  TRY(CheckKnown(given, std::to_array<std::string_view>(
                            {kHandlingOption, kErrorTopicOption, kErrorStoreOption, kLossOption,
                             kLastTransactionOption, "kafka.compression.type",
                             "kafka.transaction.timeout.ms"})));
  definition.options.erase(kLastTransactionOption);
  given.merge(definition.options);
  definition.options = std::move(given);
  definition.owner = statement.session.who;
  TRY(CheckRights(streams.ContextOf(statement), definition));
  if (std::exchange(definition.terminated, false)) TRY(streams.CheckRoom(false));
  // The rights to a topic come with a stream that is declared over it.
  for (const Relation& used : {definition.source, definition.sink}) {
    const std::optional<Relation> now = streams.directory().FindRelation(used.path);
    if (used.in_topic() && (!now || !now->SameEntity(used)))
      return Fail(Errc::kTableMissing, "the {} {} has been dropped", used.kind(), used.path);
  }
  TRY(CompleteFaultOptions(streams, statement, definition));
  TRY(MakeErrorTopic(streams.ContextOf(statement), definition));
  TRY(statement.backend.storage.crashes->Forget(JobOf(definition.id)));
  return streams.Change(read, definition);
}

Status DropQuery(Streams& streams, Statement& statement) {
  const MutexLock lock(streams.defining);
  const auto query = TRY(ParseOwnQuery(streams, statement));
  TRY(statement.parser.End());
  if (!query->definition().terminated)
    return Fail(Errc::kConflict, "a query is dropped only after TERMINATE QUERY");
  return streams.Remove(*query);
}

}  // namespace

Result<std::shared_ptr<RunningQuery>> FindQuery(Streams& streams, Statement& statement,
                                                const std::string& id) {
  for (const auto& query : streams.Queries()) {
    if (const QueryDefinition& definition = query->definition();
        boost::iequals(definition.id, id) && MaySee(statement, definition))
      return query;
  }
  return Fail(Errc::kTableMissing, "there is no query {:.80?}; LIST QUERIES gives their ids", id);
}

Status CheckNoQueryUses(Streams& streams, const std::string& what,
                        const std::function<bool(const Relation&)>& is_it) {
  for (const QueryDefinition& query : streams.ActiveQueries()) {
    if (is_it(query.source) || is_it(query.sink))
      return Fail(Errc::kConflict, "{} is in use; first TERMINATE QUERY {}", what, query.id);
  }
  return {};
}

Status ReplyWithQuery(Statement& statement, const QueryDefinition& query) {
  return statement.Reply({{"id", "sink"}, {{query.id, format_as(query.sink.path)}}});
}

void RegisterQueryStatements(Sql& sql, Streams& streams) {
  const auto bound = [&](auto handler) { return std::bind_front(handler, std::ref(streams)); };
  sql.Register({"LIST QUERIES", bound(ListQueries)});
  sql.Register({.words = "DESCRIBE QUERY", .run = bound(DescribeQuery), .takes = NameFollows});
  sql.Register({"TERMINATE QUERY", bound(Terminate)});
  sql.Register({"RESTART QUERY", bound(Restart)});
  sql.Register({"DROP QUERY", bound(DropQuery)});
}

}  // namespace freshet::stream
