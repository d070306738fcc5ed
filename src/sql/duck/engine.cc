// Starts DuckDB, and gives queries their places and memory in it.

#include <duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp>
#include <duckdb/main/database.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <ranges>

#include "base/background.h"
#include "sql/duck/allocator.h"
#include "sql/duck/doris_functions.h"
#include "sql/duck/scans.h"

namespace freshet {
namespace {

// DuckDB's code and catalog, which stay in memory once it has started.
constexpr uint64_t kCodeBytes = 32 << 20;

uint64_t MemoryFor(const Backend& backend, Engine::Role role) {
  const uint64_t all = backend.storage.budget.queries();
  return role == Engine::Role::kQueries ? all : std::max<uint64_t>(all / 4, 32 << 20);
}

Result<std::shared_ptr<duckdb::DuckDB>> Start(const Backend& backend, Engine::Role role) {
  const bool background = role == Engine::Role::kBackground;
  TRY(backend.storage.disk.CreateDirectories(ScratchFolder(backend)));
  duckdb::DBConfig config;
  config.allocator = NewLimitedAllocator();
  SetAllocatorLimit(MemoryFor(backend, Engine::Role::kQueries) +
                    MemoryFor(backend, Engine::Role::kBackground));
  config.options.maximum_memory = MemoryFor(backend, role);
  config.options.temporary_directory =
      ScratchFolder(backend) + (background ? "/rollups" : "/queries");
  // A thread needs some tens of megabytes to group or join.
  const uint64_t threads = std::clamp<uint64_t>(
      config.options.maximum_memory >> 25, 1,
      duckdb::DBConfig::GetSystemMaxThreads(*duckdb::FileSystem::CreateLocal()));
  config.options.maximum_threads = background ? 1 : threads;
  for (const char* name : {"autoinstall_known_extensions", "autoload_known_extensions",
                           "enable_external_file_cache", "allow_persistent_secrets"})
    config.SetOptionByName(name, duckdb::Value::BOOLEAN(false));
  config.SetOptionByName("disable_database_invalidation", duckdb::Value::BOOLEAN(true));

  const std::shared_ptr<MemoryCharge> code = backend.row_keeper.Borrow(kCodeBytes);
  std::shared_ptr<duckdb::DuckDB> database(new duckdb::DuckDB(nullptr, &config),
                                           [code](const duckdb::DuckDB* own) { delete own; });
  duckdb::DatabaseInstance& instance = *database->instance;
  instance.config.replacement_scans.clear();
  instance.GetFileSystem().RegisterSubSystem(MakeRowsetFileSystem(backend.tables.disk()));
  duckdb::ExtensionLoader loader(instance, "freshet");
  loader.RegisterFunction(
      MakeRowsetFunction(loader.GetTableFunction("parquet_scan").functions.GetFunctionByOffset(0)));
  loader.RegisterFunction(MakeTailFunction());
  const auto done = duckdb::Connection(*database).Query(
      fmt::format("{} SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET "
                  "allowed_directories = ['{}']; SET enable_external_access = false",
                  RegisterDorisFunctions(loader), kFileScheme));
  for (duckdb::QueryResult* result = done.get(); result; result = result->next.get()) {
    if (result->HasError()) return std::unexpected(ErrorOf(result->GetErrorObject()));
  }
  return database;
}

}  // namespace

Result<std::unique_ptr<Query>> Query::Open(Engine& engine, std::stop_token stop) {
  return Guard([&]() -> Result<std::unique_ptr<Query>> {
    MutexLock lock(engine.mutex_);
    if (!engine.database_) engine.database_ = TRY(Start(engine.backend_, engine.role_));
    duckdb::DuckDB& database = *engine.database_;
    lock.Unlock();
    return std::unique_ptr<Query>(new Query(engine, database, std::move(stop)));
  });
}

Status Query::Admit() {
  if (place_) return {};
  while (!engine_.places_.try_acquire_for(Millis(50))) {
    TRY(CheckNotStopped(stop_));
  }
  place_ = {&engine_, [](Engine* engine) { engine->places_.release(); }};
  const MutexLock lock(engine_.mutex_);
  borrowed_ = engine_.borrowed_.lock();
  if (!borrowed_)
    engine_.borrowed_ = borrowed_ =
        engine_.backend_.row_keeper.Borrow(MemoryFor(engine_.backend_, engine_.role_));
  return {};
}

}  // namespace freshet
