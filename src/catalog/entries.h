#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "base/result.h"
#include "catalog/table_options.h"
#include "format/table_descriptor.h"

// What the catalog holds, and how each entry is stored.
namespace freshet {

// Hidden tables hold the state of the server's own jobs, or are drafts that CREATE TABLE AS is
// filling. They have this in place of a database, and no user can name, list, read or write them.
constexpr std::string_view kHiddenDatabase = "__state";

struct TablePath {
  std::string database;
  std::string table;
};

inline std::string format_as(const TablePath& path) { return path.database + "." + path.table; }

struct DatabaseInfo {
  std::string name;
  DatabaseDescriptor descriptor;
  Timestamp created;
  Timestamp modified;
  int32_t table_count = 0;
};

struct TableInfo {
  TableId id{};
  TablePath path;
  TableDescriptor descriptor;  // With every default filled in, the bucket count among them.
  TableOptions options;
  // A schema only ever gains columns at its end, so an earlier one is known by how many it had.
  std::vector<int32_t> earlier_widths;
  Timestamp created;
  Timestamp modified;

  [[nodiscard]] SchemaId schema_id() const {
    return static_cast<SchemaId>(earlier_widths.size() + 1);
  }
  // None if the table has no such schema.
  [[nodiscard]] std::optional<size_t> WidthOf(int32_t schema) const {
    if (schema < 1 || schema > schema_id()) return std::nullopt;
    return schema == schema_id() ? descriptor.schema.columns.size() : earlier_widths[schema - 1];
  }
  [[nodiscard]] bool keyed() const { return !descriptor.schema.primary_key.empty(); }
  // Whether rows may be written to an automatic partition whose time has expired.
  [[nodiscard]] bool takes_late_rows() const {
    return options.tiering.enabled && !(keyed() && options.tiering.freeze);
  }
  // Whether such a partition stays once the lake has rows of it, even while tiering is off.
  [[nodiscard]] bool keeps_expired_partitions() const {
    return keyed() && !options.tiering.id.empty() && !options.tiering.freeze;
  }
  [[nodiscard]] bool hidden() const { return path.database == kHiddenDatabase; }
  [[nodiscard]] bool partitioned() const { return !descriptor.partition_key.empty(); }
};

struct PartitionInfo {
  PartitionId id{};
  TableId table{};
  std::string name;                 // The values, joined by '$'.
  std::vector<std::string> values;  // In the order of the table's partition key.
  int32_t bucket_count = 0;
};

// Column names with their values, in any order.
using PartitionSpec = std::vector<std::pair<std::string, std::string>>;

std::string Encode(const DatabaseInfo& database);
std::string Encode(const TableInfo& table);
std::string Encode(const PartitionInfo& partition);
Result<DatabaseInfo> DecodeDatabase(std::string_view stored);
Result<TableInfo> DecodeTable(std::string_view stored);
Result<PartitionInfo> DecodePartition(std::string_view stored);

}  // namespace freshet
