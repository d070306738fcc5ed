#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "sql/names.h"
#include "sql/outside_tables.h"
#include "sql/parser.h"
#include "sql/rollups.h"
#include "sql/running_statements.h"
#include "sql/session.h"

namespace freshet {

class Engine;
class Lake;
class Sql;

// Where queries spill and loads spool. Sql::Open() empties it.
inline std::string ScratchFolder(const Backend& backend) {
  return backend.storage.settings.data_dir + "/scratch";
}

// What the handler of a statement is given.
struct Statement {
  // Reads a table's name, and finds the table if the user may do this to it.
  Result<std::shared_ptr<const TableInfo>> ParseTable(Operation operation);
  [[nodiscard]] Status Check(Operation operation, const Resource& resource) const {
    return backend.access.Check(session.who, operation, resource);
  }
  // A handler that writes nothing has a result without columns.
  Status Reply(const Listing& listing, const Listing::Feed& more = nullptr);

  Sql& sql;
  const Backend& backend;
  SqlSession& session;
  Parser parser;  // After the words that chose the handler.
  std::stop_token stop;
  Output& output;
};

// Runs statements: those that have a handler by it, and the rest by DuckDB. Thread-safe.
class Sql {
 public:
  struct Handler {
    std::string_view
        words;  // That its statements start with. The longest match wins, then the last.
    std::function<Status(Statement&)> run;
    bool endless = false;  // Whether no time limit applies.
    // If set, it takes only some statements that start so. The parser is after the words.
    std::function<bool(const SqlSession&, Parser)> takes;
  };

  // The arguments outlive it. Without `outside`, queries read only the catalog's tables.
  static Result<std::unique_ptr<Sql>> Open(const Backend& backend, Lake& lake,
                                           OutsideTables* outside = nullptr);
  ~Sql();

  // Call it before the first Run().
  void Register(Handler handler) { handlers_.push_back(std::move(handler)); }
  // Null if there is none.
  [[nodiscard]] OutsideTables* outside() const { return outside_; }
  // Runs the statements in turn, each on its own, until one fails. Writes the last one's result.
  // After `cancel`, a statement that has yet to commit fails with kCancelled, and no other starts.
  Status Run(SqlSession& session, std::string_view text, Output& output,
             const std::stop_token& cancel = {});
  [[nodiscard]] size_t max_text_bytes() const;

  const Backend& backend() { return backend_; }
  Lake& lake() { return lake_; }
  Engine& engine() { return *engine_; }
  // For the node's work on rowsets, which must stop before this goes.
  CompanionMaker& companions() { return *companion_maker_; }
  Rollups& rollups() { return rollups_; }
  RunningStatements& running() { return running_; }

 private:
  Sql(const Backend& backend, Lake& lake, OutsideTables* outside);
  Status RunOne(SqlSession& session, std::string_view text, Output& output,
                const std::stop_token& cancel);

  const Backend backend_;
  Lake& lake_;
  Rollups rollups_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<CompanionMaker> companion_maker_;
  Peers::Serving compactions_;
  RunningStatements running_;
  std::vector<Handler> handlers_;
  OutsideTables* const outside_;
};

}  // namespace freshet
