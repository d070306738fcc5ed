#include "lake/tiering/open_tables.h"

namespace freshet {

Result<LakeConfigs> ParseLakeConfigs(const std::map<std::string, Properties>& lakes) {
  LakeConfigs configs;
  for (const auto& [format, settings] : lakes)
    configs.emplace(format, TRY(LakeConfig::Parse(format, settings)));
  return configs;
}

Result<LakeConfigs> ConfiguredLakes(const Settings& settings) {
  auto lakes = settings.lakes;
  // As in Fluss, a format without a lake only chooses tables' keys and buckets.
  if (!settings.lake_format.empty() && settings.lake_enabled)
    lakes.try_emplace(settings.lake_format);
  return ParseLakeConfigs(lakes);
}

Status ProbeWarehouse(const LakeConfig& config, const std::stop_token& stop) {
  if (config.metastore == LakeConfig::Metastore::kRest) return {};
  const auto probe = [&]() -> Status {
    const auto store =
        TRY(FileStore::For(config.warehouse, config.settings, stop, StoreAccess::Operator()));
    const std::string path = TemporaryBeside(config.warehouse + "/");
    TRY(store->PutIfAbsent(path, "first"));
    const bool replaced = TRY(store->PutIfAbsent(path, "second"));
    TRY(store->Remove(path));
    if (replaced)
      return Fail(Errc::kInvalidConfig, "the store ignores conditional writes, which commits need");
    return {};
  };
  const Status status = probe();
  if (status) return {};
  return Fail(Errc::kInvalidConfig, "datalake.{}.warehouse, {}, cannot be used: {}", config.format,
              config.warehouse, status.error().message);
}

Result<Head> OpenTables::Entry::Own(Head head) const {
  const bool own = !head.progress || head.progress->owner == table->table().options.tiering.id ||
                   (head.progress->owner.empty() && head.files.empty());
  if (own) return head;
  return Fail(Errc::kLakeTableExists, "the lake table at {} now belongs to another table",
              table->location());
}

Result<Head> OpenTables::Entry::Writable(Head head) const {
  if (head.later_column.empty()) return head;
  return Fail(Errc::kConflict,
              "the lake table at {} has a column '{}' that table {} lacks; add it to the table",
              table->location(), head.later_column, table->table().path);
}

Result<std::unique_ptr<LakeTable>> OpenTables::Open(
    const std::shared_ptr<const TableInfo>& table) const {
  const std::string& format = table->options.tiering.format;
  if (const auto config = configs_.find(format); config != configs_.end())
    return LakeTable::Open({config->second, table, stop_});
  if (format.empty())
    return Fail(Errc::kLakeNotConfigured,
                "table {} cannot be tiered, as the server has no datalake.format", table->path);
  if (!std::ranges::contains(kLakeFormats, format))
    return Fail(Errc::kLakeNotConfigured, "Freshet does not tier to {}", format);
  return Fail(Errc::kLakeNotConfigured, "table {} needs the setting datalake.{}.warehouse",
              table->path, format);
}

Result<std::shared_ptr<OpenTables::Entry>> OpenTables::Get(
    const std::shared_ptr<const TableInfo>& table) {
  constexpr std::chrono::minutes kIdleTime(20);
  const Timestamp now = SystemClock().Now();
  const MutexLock lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return now - entry.second.second > kIdleTime; });
  auto& [entry, used] = entries_[table->options.tiering.id];
  used = now;
  if (!entry || entry->table->table().modified != table->modified ||
      entry->table->table().schema_id() != table->schema_id()) {
    auto opened = std::make_shared<Entry>();
    opened->table = TRY(Open(table));
    entry = std::move(opened);
  }
  return entry;
}

}  // namespace freshet
