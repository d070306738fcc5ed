#pragma once

#include "lake/json.h"
#include "lake/lake_table.h"

namespace freshet::iceberg {

enum EntryStatus : uint8_t { kExisting, kAdded, kDeleted };

const Json& ListSchema();

// The manifests of a table as it now is.
class ManifestFormat {
 public:
  // The table outlives it.
  ManifestFormat(const Json& metadata, const TableInfo& table, std::vector<Field> columns);

  // Of a file that has just been written.
  [[nodiscard]] Result<Json> EntryOf(const DataFile& file) const;
  // The live files of a manifest, which `listed` is the list's record of.
  [[nodiscard]] Result<Files> Read(std::string_view bytes, const Json& listed) const;
  // The entries are all of data files, or all of deletes. Fills in what the list says of them.
  [[nodiscard]] std::string Write(const std::vector<Json>& entries, Json& listed) const;

 private:
  const TableInfo& table_;
  std::vector<Field> columns_;
  std::vector<Field> partition_;  // With the bucket as the last, and by their names in Avro.
  Json schema_;
  Properties header_;
};

}  // namespace freshet::iceberg
