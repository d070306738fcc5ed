// Statements about the session and the server's work.

#include "base/units.h"
#include "job/backend.h"
#include "sql/statements.h"

namespace freshet {
namespace {

Status Use(Statement& statement) {
  const std::string name = SpellDatabase(statement.backend, TRY(statement.parser.Name()));
  TRY(statement.parser.End());
  TRY(statement.backend.catalog.GetDatabase(name));
  statement.session.database = name;
  return {};
}

Status Set(Statement& statement) {
  Parser& parser = statement.parser;
  parser.Accept("SESSION");
  const std::string name = TRY(parser.Literal());
  if (!parser.Accept("TO")) TRY(parser.Expect("="));
  const std::string value = TRY(parser.Literal());
  TRY(parser.End());
  return statement.session.Set(name, value);
}

Status ShowVariables(Statement& statement) {
  TRY(statement.parser.End());
  Listing listing{{"name", "value"}};
  for (const auto& [name, value] : statement.session.Variables())
    listing.rows.push_back({name, value});
  return statement.Reply(listing);
}

bool MayManage(const Statement& statement, const RunningStatements::Entry& entry) {
  return entry.user == statement.session.who.user ||
         statement.Check(Operation::kAlter, Resource::Cluster());
}

Status ShowQueries(Statement& statement) {
  TRY(statement.parser.End());
  Listing listing{{Listing::Number("id"), "user", Listing::Number("milliseconds"), "statement"}};
  for (const RunningStatements::Entry& entry : statement.sql.running().List()) {
    const auto elapsed =
        std::chrono::floor<Millis>(std::chrono::steady_clock::now() - entry.started);
    if (MayManage(statement, entry) && entry.stop.get_token() != statement.stop)
      listing.rows.push_back({entry.id, entry.user, elapsed.count(), entry.shown});
  }
  return statement.Reply(listing);
}

Status Kill(Statement& statement) {
  statement.parser.Accept("QUERY");
  const std::string id = TRY(statement.parser.Literal());
  TRY(statement.parser.End());
  for (const RunningStatements::Entry& entry : statement.sql.running().List()) {
    if (fmt::to_string(entry.id) != id || !MayManage(statement, entry)) continue;
    statement.sql.running().Cancel(entry.id);
    return {};
  }
  return Fail(Errc::kMalformed, "SHOW QUERIES lists no query {}", id);
}

Status ShowBackground(Statement& statement) {
  TRY(statement.parser.End());
  TRY(statement.Check(Operation::kDescribe, Resource::Cluster()));
  Listing listing{{"work", Listing::Number("lag"), "error", "failed"}};
  std::map<std::string, std::vector<Listing::Cell>> rows{
      {LocalStore::kRowsetWork,
       {LocalStore::kRowsetWork, statement.backend.rowset_builder.lag(), {}, {}}}};
  for (const auto& [work, last_error] : statement.backend.background_errors.All()) {
    const Listing::Cell lag = rows.contains(work) ? rows[work][1] : Listing::Cell();
    rows[work] = {work, lag, last_error.message, Listing::Time(last_error.time)};
  }
  for (auto& [work, row] : rows) listing.rows.push_back(std::move(row));
  return statement.Reply(listing);
}

Status Compact(Statement& statement) {
  Parser& parser = statement.parser;
  const auto table = TRY(statement.ParseTable(Operation::kAlter));
  Compaction wanted = Compaction::kBase;
  if (parser.Accept("WHERE TYPE =")) {
    constexpr std::array kKinds{Compaction::kBase, Compaction::kCumulative, Compaction::kIfDue};
    wanted = kKinds[TRY(ParseChoice(TRY(parser.Literal()), {"base", "cumulative", "due"}))];
  }
  TRY(parser.End());
  const auto borrowed =
      statement.backend.row_keeper.Borrow(statement.backend.storage.budget.queries());
  for (const auto& [bucket, partition] : TRY(statement.backend.tables.BucketsOf(*table)))
    TRY(statement.backend.tables.CompactBucket(bucket->id(), wanted, statement.sql.companions(),
                                               statement.stop));
  return {};
}

}  // namespace

void RegisterAdministration(Sql& sql) {
  sql.Register({"USE", Use});
  sql.Register({"SET", Set});
  sql.Register({"SHOW VARIABLES", ShowVariables});
  sql.Register({"SHOW QUERIES", ShowQueries});
  sql.Register({"SHOW PROCESSLIST", ShowQueries});
  sql.Register({"KILL", Kill});
  sql.Register({"SHOW BACKGROUND", ShowBackground});
  sql.Register({"ADMIN COMPACT TABLE", Compact, true});
}

}  // namespace freshet
