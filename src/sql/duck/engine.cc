#include <duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp>
#include <duckdb/execution/executor.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/main/database.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <ranges>

#include "sql/duck/allocator.h"
#include "sql/duck/scans.h"

namespace freshet {
namespace {

constexpr auto kCodeKey = "freshet_code";
constexpr auto kSourcesKey = "freshet_sources";
// DuckDB's code and catalog, which stay in memory once it has started.
constexpr uint64_t kCodeBytes = 32 << 20;

// Functions that Doris's users put in their loads. The cast_to_type() keeps DuckDB from checking a
// format before it has one.
constexpr auto kDorisFunctions = R"(
  CREATE MACRO nvl(a, b) AS coalesce(a, b);
  CREATE MACRO to_date(t) AS CAST(CAST(t AS TIMESTAMP) AS DATE);
  CREATE MACRO unix_timestamp(t) AS CAST(floor(epoch(CAST(t AS TIMESTAMPTZ))) AS BIGINT);
  CREATE MACRO doris_format(f) AS
    cast_to_type(replace(replace(replace(replace(replace(
      f, '%M', '%B'), '%i', '%M'), '%s', '%S'), '%h', '%I'), '%T', '%H:%M:%S'), f);
  CREATE MACRO str_to_date(t, f) AS strptime(t, doris_format(f));
  CREATE MACRO date_format(t, f) AS strftime(CAST(t AS TIMESTAMP), doris_format(f));
  CREATE MACRO from_unixtime
    (s) AS CAST(to_timestamp(CAST(s AS DOUBLE)) AS TIMESTAMP),
    (s, f) AS date_format(to_timestamp(CAST(s AS DOUBLE)), f);
)";

struct Sources final : duckdb::ClientContextState {
  std::vector<std::shared_ptr<const Source>> all;
};

uint64_t MemoryFor(const Node& node, Engine::Role role) {
  const uint64_t all = node.storage().budget.queries();
  return role == Engine::Role::kQueries ? all : std::max<uint64_t>(all / 4, 32 << 20);
}

Result<std::shared_ptr<duckdb::DuckDB>> Start(Node& node, Engine::Role role) {
  const bool background = role == Engine::Role::kBackground;
  TRY(node.storage().disk.CreateDirectories(ScratchFolder(node)));
  duckdb::DBConfig config;
  config.allocator = NewLimitedAllocator();
  SetAllocatorLimit(MemoryFor(node, Engine::Role::kQueries) +
                    MemoryFor(node, Engine::Role::kBackground));
  config.options.maximum_memory = MemoryFor(node, role);
  config.options.temporary_directory = ScratchFolder(node) + (background ? "/rollups" : "/queries");
  // A thread needs some tens of megabytes to group or join.
  const uint64_t threads = std::clamp<uint64_t>(
      config.options.maximum_memory >> 25, 1,
      duckdb::DBConfig::GetSystemMaxThreads(*duckdb::FileSystem::CreateLocal()));
  config.options.maximum_threads = background ? 1 : threads;
  for (const char* name : {"autoinstall_known_extensions", "autoload_known_extensions",
                           "enable_external_file_cache", "allow_persistent_secrets"})
    config.SetOptionByName(name, duckdb::Value::BOOLEAN(false));
  config.SetOptionByName("disable_database_invalidation", duckdb::Value::BOOLEAN(true));

  const std::shared_ptr<MemoryCharge> code = node.Borrow(kCodeBytes);
  std::shared_ptr<duckdb::DuckDB> database(new duckdb::DuckDB(nullptr, &config),
                                           [code](const duckdb::DuckDB* own) { delete own; });
  duckdb::DatabaseInstance& instance = *database->instance;
  instance.config.replacement_scans.clear();
  instance.GetFileSystem().RegisterSubSystem(MakeRowsetFileSystem(
      node.cluster_tables() ? node.cluster_tables()->disk() : node.storage().disk));
  duckdb::ExtensionLoader loader(instance, "freshet");
  loader.RegisterFunction(
      MakeRowsetFunction(loader.GetTableFunction("parquet_scan").functions.GetFunctionByOffset(0)));
  loader.RegisterFunction(MakeTailFunction());
  const auto done = duckdb::Connection(*database).Query(
      fmt::format("{} SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET "
                  "allowed_directories = ['{}']; SET enable_external_access = false",
                  kDorisFunctions, kFileScheme));
  for (duckdb::QueryResult* result = done.get(); result; result = result->next.get()) {
    if (result->HasError()) return std::unexpected(ErrorOf(result->GetErrorObject()));
  }
  return database;
}

// When one of its threads fails, Fetch() reports an interrupt and forgets the cause. After this,
// that can happen only for a failure in the instant between the two.
Status AwaitChunk(duckdb::StreamQueryResult& stream, duckdb::ClientContext& context) try {
  for (auto state = stream.ExecuteTask(); !duckdb::StreamQueryResult::IsChunkReady(state);
       state = stream.ExecuteTask()) {
    if (state == duckdb::StreamExecutionResult::BLOCKED) stream.WaitForTask();
  }
  return {};
} catch (const duckdb::InterruptException& interrupt) {
  duckdb::Executor& executor = context.GetExecutor();
  return std::unexpected(
      ErrorOf(executor.HasError() ? executor.GetError() : duckdb::ErrorData(interrupt)));
}

}  // namespace

Error ErrorOf(const duckdb::ErrorData& error) {
  using enum duckdb::ExceptionType;
  const std::string& message = error.RawMessage();
  if (const auto own = error.ExtraInfo().find(kCodeKey); own != error.ExtraInfo().end())
    return {static_cast<Errc>(std::stoi(own->second)), message};
  switch (error.Type()) {
    case INTERRUPT:
      return {Errc::kCancelled, "the statement was cancelled"};
    case OUT_OF_MEMORY:
      return {Errc::kTooLarge, "the query needs more memory than server.memory leaves it: " +
                                   message.substr(0, message.find('\n'))};
    case NOT_IMPLEMENTED:
      return {Errc::kUnsupported, message};
    case IO:
    case INTERNAL:
    case FATAL:
      return {Errc::kIo, message.substr(0, message.find('\n'))};
    default:
      return {Errc::kMalformed, message};
  }
}

void Throw(const Error& error) {
  throw duckdb::Exception({{kCodeKey, std::to_string(std::to_underlying(error.code))}},
                          duckdb::ExceptionType::IO, error.message);
}

Result<std::unique_ptr<Query>> Query::Open(Engine& engine, std::stop_token stop) {
  return Guard([&]() -> Result<std::unique_ptr<Query>> {
    if (const std::scoped_lock lock(engine.mutex_); !engine.database_)
      engine.database_ = TRY(Start(engine.node_, engine.role_));
    return std::unique_ptr<Query>(new Query(engine, std::move(stop)));
  });
}

Status Query::Admit() {
  if (place_) return {};
  while (!engine_.places_.try_acquire_for(Millis(50))) {
    if (stop_.stop_requested()) return Fail(Errc::kCancelled, "the statement was cancelled");
  }
  place_ = {&engine_, [](Engine* engine) { engine->places_.release(); }};
  const std::scoped_lock lock(engine_.mutex_);
  borrowed_ = engine_.borrowed_.lock();
  if (!borrowed_)
    engine_.borrowed_ = borrowed_ = engine_.node_.Borrow(MemoryFor(engine_.node_, engine_.role_));
  return {};
}

std::string Query::Select(Source source) {
  auto& all = context().registered_state->GetOrCreate<Sources>(kSourcesKey)->all;
  // The statistics of Parquet leave out NaN, which DuckDB takes for the greatest number.
  const std::string files =
      fmt::format("FROM {}('{}', can_have_nan := true)", kRowsetFunction, all.size());
  std::string tails = fmt::format("FROM {}('{}')", kTailFunction, all.size());
  const Source& added = *all.emplace_back(std::make_shared<Source>(std::move(source)));
  if (added.files.empty()) return tails;
  return added.tails.empty() && added.lake.empty() ? files : files + " UNION ALL " + tails;
}

std::shared_ptr<const Source> Query::FindSource(duckdb::ClientContext& context,
                                                const duckdb::Value& argument) {
  return context.registered_state->GetOrCreate<Sources>(kSourcesKey)
      ->all.at(std::stoul(argument.ToString()));
}

Status Query::Run(duckdb::unique_ptr<duckdb::SQLStatement> statement, const Receiver& receiver) {
  TRY(Admit());
  return Guard([&]() -> Status {
    const std::stop_callback interrupt(stop_, [&] { connection_.Interrupt(); });
    const auto pending = connection_.PendingQuery(std::move(statement),
                                                  duckdb::QueryResultOutputType::ALLOW_STREAMING);
    if (pending->HasError()) return std::unexpected(ErrorOf(pending->GetErrorObject()));
    // The start of a query clears an interrupt.
    if (stop_.stop_requested()) connection_.Interrupt();
    const auto result = pending->Execute();
    if (!result->HasError() && receiver.begin) TRY(receiver.begin(result->names, result->types));
    auto* stream = dynamic_cast<duckdb::StreamQueryResult*>(result.get());
    while (!result->HasError()) {
      if (stream) TRY(AwaitChunk(*stream, context()));
      if (result->HasError()) break;
      const auto chunk = result->Fetch();
      if (!chunk || chunk->size() == 0) break;
      if (stop_.stop_requested()) return Fail(Errc::kCancelled, "the statement was cancelled");
      if (receiver.rows) TRY(receiver.rows(*chunk));
    }
    if (!result->HasError()) return {};
    const Error error = ErrorOf(result->GetErrorObject());
    if (error.code != Errc::kCancelled || stop_.stop_requested()) return std::unexpected(error);
    return Fail(Errc::kMalformed,
                "the query failed on one of its rows; run it again for the cause");
  });
}

}  // namespace freshet
