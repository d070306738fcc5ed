#pragma once

#include "base/mutex.h"
#include "base/settings.h"
#include "lake/lake_table.h"

namespace freshet {

using LakeConfigs = std::map<std::string, LakeConfig>;  // By format.

// From Settings::lakes.
Result<LakeConfigs> ParseLakeConfigs(const std::map<std::string, Properties>& lakes);
// Those of a server.
Result<LakeConfigs> ConfiguredLakes(const Settings& settings);
// Writes a file to the warehouse twice, as a commit would, and removes it. An error names the
// setting.
Status ProbeWarehouse(const LakeConfig& config, const std::stop_token& stop);

// Keeps lake tables open, so that each load reads only what is new. Thread-safe.
class OpenTables {
 public:
  struct Entry {
    // These also fail if the lake table has become another table's.
    [[nodiscard]] Result<Head> LoadToRead() const REQUIRES(mutex) {
      return Own(TRY(table->Load()));
    }
    // And these with kConflict if it has a column that the table lacks.
    [[nodiscard]] Result<Head> Load() const REQUIRES(mutex) { return Writable(TRY(LoadToRead())); }
    [[nodiscard]] Result<Head> Recall() const REQUIRES(mutex) {
      return Writable(TRY(Own(TRY(table->Recall()))));
    }
    [[nodiscard]] Result<Head> Own(Head head) const;
    [[nodiscard]] Result<Head> Writable(Head head) const;

    // Held to load or commit. The calls of `table` that any thread may make do not need it.
    Mutex mutex;
    std::unique_ptr<LakeTable> table;
    // Only upkeep uses these.
    Timestamp next_expiry;
    Timestamp next_sweep;
  };

  OpenTables(LakeConfigs configs, std::stop_token stop)
      : configs_(std::move(configs)), stop_(std::move(stop)) {}

  Result<std::shared_ptr<Entry>> Get(const std::shared_ptr<const TableInfo>& table);
  // One that is not shared.
  [[nodiscard]] Result<std::unique_ptr<LakeTable>> Open(
      const std::shared_ptr<const TableInfo>& table) const;
  [[nodiscard]] const LakeConfigs& configs() const { return configs_; }

 private:
  const LakeConfigs configs_;
  const std::stop_token stop_;
  Mutex mutex_;
  // By tiering id, with the last use.
  std::map<std::string, std::pair<std::shared_ptr<Entry>, Timestamp>> entries_ GUARDED_BY(mutex_);
};

}  // namespace freshet
