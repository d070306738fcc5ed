#pragma once

#include <duckdb/main/client_context.hpp>
#include <duckdb/main/connection.hpp>
#include <functional>
#include <stop_token>

#include "job/backend.h"
#include "sql/duck/entry.h"

namespace freshet {

struct LakePiece;

// What one call of our table functions reads.
struct Source {
  struct Column {
    std::string name;
    duckdb::LogicalType type;
    size_t position;  // Among a rowset's stored columns, or a companion's.
  };
  struct File {
    std::shared_ptr<const BucketView> bucket;  // Null if no other rowset counts.
    Rowset rowset;
  };

  std::string label;
  std::shared_ptr<const Table> table;
  std::vector<Column> columns;
  // Where each column of the partition key is among those, if it is.
  std::vector<std::optional<size_t>> partition_columns;
  bool with_deletes = false;
  std::optional<int64_t> rollup;  // Whose companions are read in place of the rows.
  std::vector<File> files;
  std::vector<std::shared_ptr<const BucketView>> tails;
  std::vector<std::shared_ptr<const LakePiece>> lake;
};

// It binds a query that is given as text, past all checks of what that reads, so it is refused.
constexpr std::string_view kPlanFunction = "json_serialize_plan";

// DuckDB reports by throwing, and this is where that ends.
Error ErrorOf(const duckdb::ErrorData& error);
auto Guard(const auto& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception& error) {
    return std::unexpected(ErrorOf(duckdb::ErrorData(error)));
  }
}

// The other way, for code that DuckDB calls. ErrorOf() gives the same error back.
[[noreturn]] void Throw(const Error& error);
template <typename T>
T OrThrow(Result<T> result) {
  if (!result) Throw(result.error());
  return internal::Unwrap(std::move(result));
}

// A connection to DuckDB, with the sources that its statements may read.
class Query {
 public:
  struct Receiver {
    std::function<Status(const duckdb::vector<std::string>& names,
                         const duckdb::vector<duckdb::LogicalType>& types)>
        begin;
    std::function<Status(duckdb::DataChunk&)> rows;
  };

  // The engine outlives it.
  static Result<std::unique_ptr<Query>> Open(Engine& engine, std::stop_token stop);
  // Waits until few enough others run, and takes memory for them all. Run() does it by itself.
  Status Admit();

  duckdb::Connection& connection() { return connection_; }
  duckdb::ClientContext& context() { return *connection_.context; }

  // Returns a query of the source's rows.
  std::string Select(Source source);
  // For the table functions, whose argument it takes.
  static std::shared_ptr<const Source> FindSource(duckdb::ClientContext& context,
                                                  const duckdb::Value& argument);

  // Gives `receiver` the rows as they come. It fails with kCancelled once stopped.
  Status Run(duckdb::unique_ptr<duckdb::SQLStatement> statement, const Receiver& receiver);

 private:
  Query(Engine& engine, duckdb::DuckDB& database, std::stop_token stop)
      : engine_(engine), stop_(std::move(stop)), connection_(database) {}

  Engine& engine_;
  std::stop_token stop_;
  std::shared_ptr<void> place_;
  std::shared_ptr<MemoryCharge> borrowed_;
  duckdb::Connection connection_;
};

}  // namespace freshet
