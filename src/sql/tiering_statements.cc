#include "lake/lake.h"
#include "sql/statements.h"

namespace freshet {
namespace {

Status ShowTiering(Statement& statement) {
  const bool one = statement.parser.Accept("FOR") || statement.parser.Accept("FROM");
  const auto chosen = one ? TRY(statement.ParseTable(Operation::kDescribe)) : nullptr;
  TRY(statement.parser.End());
  Listing listing{{"database", "table", "format", "state", Listing::Number("offsets"),
                   Listing::Number("lag"), Listing::Number("snapshot"), "tiered", "next_round",
                   "error", "failed"}};
  for (const Scheduler::TableStatus& status : statement.sql.lake().tiering().Statuses()) {
    const TableInfo& table = *status.table;
    if ((chosen && chosen->id != table.id) ||
        !statement.Check(Operation::kDescribe, Resource::Table(table.path)))
      continue;
    const std::optional<BackgroundError> last_error = statement.sql.lake().LastErrorOf(status);
    const char* state = status.lag > 0 ? "waiting" : "current";
    if (status.running) state = "tiering";
    if (last_error) state = "failing";
    const Listing::Cell none;
    const bool tiered = status.record.snapshot >= 0;
    listing.rows.push_back({table.path.database, table.path.table, table.options.tiering.format,
                            state, status.record.progress.offsets(), status.lag,
                            tiered ? status.record.snapshot : none,
                            tiered ? Listing::Time(status.record.time) : none,
                            status.next_round.transform(Listing::Time).value_or(none),
                            last_error ? last_error->message : none,
                            last_error ? Listing::Time(last_error->time) : none});
  }
  return statement.Reply(listing);
}

}  // namespace

Status TierNow(Statement& statement, const std::shared_ptr<const TableInfo>& table) {
  TRY(statement.parser.End());
  if (table->options.tiering.enabled) TRY(statement.sql.lake().CheckConfigured(table));
  return statement.sql.lake().tiering().TierNow(*table, statement.stop);
}

void RegisterTieringStatements(Sql& sql) { sql.Register({"SHOW TIERING", ShowTiering}); }

}  // namespace freshet
