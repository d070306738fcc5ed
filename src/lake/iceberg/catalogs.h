#pragma once

#include "lake/json.h"
#include "lake/lake_table.h"

namespace freshet::iceberg {

// What says which metadata is one table's current one. Not thread-safe.
class TableCatalog {
 public:
  virtual ~TableCatalog() = default;

  // Where a new table goes. Empty if the catalog chooses.
  [[nodiscard]] virtual std::string DefaultLocation() const = 0;
  // Null if there is no such table.
  virtual Result<Json> Load() = 0;
  // Both return false if another writer came first. `base` is what was last loaded.
  virtual Result<bool> Create(const Json& metadata) = 0;
  virtual Result<bool> Update(const Json& base, const Json& updates) = 0;
  // Removes earlier metadata files.
  virtual Status Trim() { return {}; }
  // The metadata file that was last loaded, if it is one that could be taken for garbage.
  [[nodiscard]] virtual std::string metadata_file() const { return ""; }
};

// The context outlives these.
Result<std::unique_ptr<TableCatalog>> OpenFileCatalog(const LakeTable::Context& context);
Result<std::unique_ptr<TableCatalog>> OpenHiveCatalog(const LakeTable::Context& context);
Result<std::unique_ptr<TableCatalog>> OpenRestCatalog(const LakeTable::Context& context);

}  // namespace freshet::iceberg
