#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <semaphore>

#include "base/mutex.h"
#include "sql/sql.h"

namespace duckdb {
class DuckDB;
}

// What the rest of the folder uses of DuckDB, without its headers.
namespace freshet {

// A DuckDB that reads nothing but rowsets and logs. It starts when it is first used. Thread-safe.
class Engine {
 public:
  enum class Role : uint8_t {
    kQueries,
    kBackground,  // It has no threads, and so works at its caller's priority.
  };

  // The node outlives it.
  Engine(const Backend& backend, Role role) : backend_(backend), role_(role) {}

  // Held for an UPDATE or DELETE, so that those of one table do not make each other start again.
  std::timed_mutex& ChangeLock(TableId table) {
    return changing_[std::to_underlying(table) % changing_.size()];
  }

 private:
  friend class Query;

  static constexpr int kMaxQueries = 32;

  const Backend backend_;
  const Role role_;
  std::counting_semaphore<> places_{kMaxQueries};
  std::array<std::timed_mutex, 64> changing_;
  Mutex mutex_;
  std::shared_ptr<duckdb::DuckDB> database_ GUARDED_BY(mutex_);
  std::weak_ptr<MemoryCharge> borrowed_ GUARDED_BY(mutex_);
};

// A query, EXPLAIN, INSERT, UPDATE or DELETE.
Status RunByDuck(Statement& statement, std::string_view text);
// Writes the query's rows to a table in one transaction, and returns their number. It checks no
// right to that table.
Result<int64_t> InsertQuery(Statement& statement, std::shared_ptr<const TableInfo> table,
                            std::string_view query);
// The columns that a table needs to hold the query's rows.
Result<std::vector<Field>> DescribeQuery(Statement& statement, std::string_view text);
// Gives `visit` each of the query's rows, cast to those types.
Status VisitQuery(Statement& statement, std::string_view text, std::span<const Field> fields,
                  const std::function<Status(std::span<const Value>)>& visit);
Status WriteListing(Statement& statement, const Listing& listing, const Listing::Feed& more);
Status WriteNoResult(Output& output);
// TAIL table [FROM BEGINNING] [LIMIT rows]
Status Tail(Statement& statement);

// Checks the query and the user's right to alter its table. The rollup has no id or name yet.
Result<Rollup> DefineRollup(Statement& statement, std::string_view text);
// The arguments outlive it.
std::unique_ptr<CompanionMaker> NewCompanionMaker(const Backend& backend, const Rollups& rollups);

}  // namespace freshet
