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
  virtual Status Load() = 0;
  // What was last loaded. Null if there is no such table.
  [[nodiscard]] const Json& metadata() const { return metadata_; }
  // Both return false if another writer came first. An update is of what was last loaded, and uses
  // that up.
  virtual Result<bool> Create(const Json& metadata) = 0;
  virtual Result<bool> Update(const Json& updates) = 0;
  // Removes earlier metadata files.
  virtual Status Trim() { return {}; }
  // The metadata file that was last loaded, if it is one that could be taken for garbage.
  [[nodiscard]] virtual std::string metadata_file() const { return ""; }

 protected:
  Json metadata_;
};

// The context outlives these.
Result<std::unique_ptr<TableCatalog>> OpenFileCatalog(const LakeTable::Context& context);
Result<std::unique_ptr<TableCatalog>> OpenHiveCatalog(const LakeTable::Context& context);
Result<std::unique_ptr<TableCatalog>> OpenRestCatalog(const LakeTable::Context& context);

}  // namespace freshet::iceberg
