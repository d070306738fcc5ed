#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "base/result.h"
#include "base/settings.h"
#include "catalog/meta_store.h"
#include "catalog/table_options.h"
#include "format/table_descriptor.h"

namespace freshet {

struct TablePath {
  std::string database;
  std::string table;
};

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
  SchemaId schema_id = 1;
  Timestamp created;
  Timestamp modified;

  [[nodiscard]] bool keyed() const { return !descriptor.schema.primary_key.empty(); }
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

enum class IfExists : uint8_t { kFail, kIgnore };
enum class IfMissing : uint8_t { kFail, kIgnore };
enum class IfNotEmpty : uint8_t { kFail, kCascade };

// Databases, tables, partitions and the counters that give out ids.
//
// Thread-safe. A change is durable before it is visible. Reads come from memory and never wait for
// the disk, not even while a change is being stored.
class Catalog {
 public:
  // Loads the catalog, or starts one with the database "fluss". The arguments outlive it.
  static Result<std::unique_ptr<Catalog>> Open(MetaStore& store, const Clock& clock,
                                               const Settings& settings);

  Status CreateDatabase(const std::string& name, DatabaseDescriptor descriptor, IfExists if_exists);
  Status DropDatabase(const std::string& name, IfMissing if_missing, IfNotEmpty if_not_empty);
  Result<DatabaseInfo> GetDatabase(const std::string& name) const;
  std::vector<DatabaseInfo> ListDatabases() const;

  Status CreateTable(const TablePath& path, TableDescriptor descriptor, IfExists if_exists);
  Status DropTable(const TablePath& path, IfMissing if_missing);
  Result<std::shared_ptr<const TableInfo>> GetTable(const TablePath& path) const;
  Result<std::shared_ptr<const TableInfo>> GetTable(TableId id) const;
  Result<std::vector<std::string>> ListTables(const std::string& database) const;

  Status CreatePartition(const TablePath& path, const PartitionSpec& spec, IfExists if_exists);
  Status DropPartition(const TablePath& path, const PartitionSpec& spec, IfMissing if_missing);
  Result<PartitionInfo> GetPartition(const TablePath& path, const std::string& name) const;
  Result<PartitionInfo> GetPartition(PartitionId id) const;
  // The partitions that have every value of `partial`, by name.
  Result<std::vector<PartitionInfo>> ListPartitions(const TableInfo& table,
                                                    const PartitionSpec& partial) const;

  // Whether this catalog ever gave `id` to a table or partition, since dropped or not.
  bool WasIssued(int64_t id) const;
  // An id that no writer has had. Touches the disk once in many calls.
  Result<int64_t> NewWriterId();
  // Returns the first of `count` consecutive auto-increment values, which start at 1.
  Result<int64_t> ReserveAutoIncrement(TableId table, int64_t count);
};

}  // namespace freshet
