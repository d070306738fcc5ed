#include "sql/sql.h"

#include <fmt/chrono.h>

#include "format/row.h"
#include "sql/drafts.h"
#include "sql/duck/entry.h"
#include "sql/statements.h"

namespace freshet {
namespace {

// Notes whether anything was written, and passes it on if it is wanted.
class StatementOutput final : public Output {
 public:
  StatementOutput(Output& real, bool wanted)
      : Output(real.format()), real_(real), wanted_(wanted) {}

  Status Write(std::string_view bytes) override {
    written = true;
    return wanted_ ? real_.Write(bytes) : Status();
  }
  Status Flush() override { return wanted_ ? real_.Flush() : Status(); }
  [[nodiscard]] bool Abandoned() const override { return real_.Abandoned(); }

  bool written = false;

 private:
  Output& real_;
  bool wanted_;
};

}  // namespace

Listing::Cell Listing::Time(Timestamp time) { return fmt::format("{:%F %T}", time); }

Result<std::shared_ptr<const TableInfo>> Statement::ParseTable(Operation operation) {
  return FindTable(backend, session.who, operation, TRY(parser.Path(session.database)));
}

Status Statement::Reply(const Listing& listing, const Listing::Feed& more) {
  return WriteListing(*this, listing, more);
}

Sql::Sql(const Backend& backend, Lake& lake, OutsideTables* outside)
    : backend_(backend),
      lake_(lake),
      rollups_(backend),
      engine_(std::make_unique<Engine>(backend, Engine::Role::kQueries)),
      companion_maker_(NewCompanionMaker(backend, rollups_)),
      outside_(outside) {}

Sql::~Sql() = default;

Result<std::unique_ptr<Sql>> Sql::Open(const Backend& backend, Lake& lake, OutsideTables* outside) {
  std::unique_ptr<Sql> sql(new Sql(backend, lake, outside));
  TRY(sql->rollups_.Load());
  TRY(backend.storage.disk.Remove(ScratchFolder(backend)));
  // A full disk must not stop a start.
  std::ignore = DropAbandonedDrafts(backend);
  sql->compactions_ = backend.tables.ServeCompactions(sql->companions());
  RegisterDefinitions(*sql);
  RegisterListings(*sql);
  RegisterRollupStatements(*sql);
  RegisterAdministration(*sql);
  RegisterTieringStatements(*sql);
  sql->Register({"TAIL", Tail, true});
  return sql;
}

size_t Sql::max_text_bytes() const {
  // A parsed list of values takes about a hundred times its text.
  return std::clamp<size_t>(backend_.storage.budget.total_bytes / 128, 1 << 20, 64 << 20);
}

Status Sql::Run(SqlSession& session, std::string_view text, Output& output,
                const std::stop_token& cancel) {
  if (text.contains('\0') || !CheckText(text))
    return Fail(Errc::kMalformed, "SQL must be UTF-8 text");
  const std::vector<std::string_view> statements = SplitStatements(text);
  if (statements.empty()) return Fail(Errc::kMalformed, "there is no statement");
  for (size_t i = 0; i < statements.size(); ++i) {
    const bool last = i + 1 == statements.size();
    StatementOutput own(output, last);
    // Quick statements would all end before RunningStatements notices that the client has left.
    if (i > 0 && output.Abandoned()) return Fail(Errc::kCancelled, "the client has left");
    Status status = RunOne(session, statements[i], own, cancel);
    if (status && last && !own.written) status = WriteNoResult(output);
    if (!status && statements.size() > 1)
      status.error().message.insert(0, fmt::format("statement {}: ", i + 1));
    TRY(status);
  }
  return {};
}

Status Sql::RunOne(SqlSession& session, std::string_view text, Output& output,
                   const std::stop_token& cancel) {
  Parser parser(text);
  const Handler* chosen = nullptr;
  for (const Handler& handler : handlers_) {
    Parser after = parser;
    if (after.Accept(handler.words) && (!chosen || handler.words.size() >= chosen->words.size()) &&
        (!handler.takes || handler.takes(session, after)))
      chosen = &handler;
  }
  // The statements that have handlers may hold secrets.
  RunningStatements::Entry entry{.user = session.who.user,
                                 .shown = fmt::format("{:.1000}", chosen ? chosen->words : text),
                                 .output = &output};
  const Millis limit = backend_.storage.settings.query_timeout;
  if (!chosen || !chosen->endless) entry.limit = std::min(limit, session.timeout.value_or(limit));
  const RunningStatements::Ticket ticket(running_, std::move(entry));
  const std::stop_callback on_cancel(cancel, [&] { ticket.Cancel(); });
  if (chosen) parser.Accept(chosen->words);

  Statement statement{*this, backend_, session, parser, ticket.stop(), output};
  if (const auto reason = ticket.reason()) return std::unexpected(*reason);
  const Status status = chosen ? chosen->run(statement) : RunByDuck(statement, text);
  if (!status && status.error().code == Errc::kCancelled)
    return std::unexpected(ticket.reason().value_or(status.error()));
  return status;
}

}  // namespace freshet
