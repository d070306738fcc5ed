#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "base/result.h"
#include "catalog/table_options.h"
#include "format/key_codec.h"
#include "format/schema_mapping.h"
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

// A version of a table's schema that has been replaced. Rows that were stored with it stay as they
// are.
struct EarlierSchema {
  std::shared_ptr<const Schema> schema;
  SchemaMapping to_current;
};

// The buckets that hold the rows of a partition, or of a table that has no partitions. All of those
// rows are replaced at once by swapping in another generation.
struct Generation {
  bool operator==(const Generation&) const = default;

  GenerationId id{};
  int32_t bucket_count = 0;
  LakeFormat hash = LakeFormat::kNone;  // Whose function gives a bucket key its bucket.
};

struct TableInfo {
  TableId id{};
  TablePath path;
  // With every default filled in. Its bucket count is the one that users are shown and that new
  // partitions get; rows are placed by GenerationOf().
  TableDescriptor descriptor;
  TableOptions options;
  Timestamp created;
  Timestamp modified;
  std::vector<EarlierSchema> earlier_schemas;  // By their ids, which start at 1.
  // Those that have been swapped in, by the partition's name, which is empty for the table itself.
  std::map<std::string, Generation> generations;

  [[nodiscard]] SchemaId schema_id() const {
    return static_cast<SchemaId>(earlier_schemas.size() + 1);
  }
  // Null if the table has no such schema.
  [[nodiscard]] const Schema* FindSchema(int32_t schema) const {
    if (schema < 1 || schema > schema_id()) return nullptr;
    return schema == schema_id() ? &descriptor.schema : earlier_schemas[schema - 1].schema.get();
  }
  // Makes `next` the current schema, under a new id.
  void ReplaceSchema(Schema next);

  // The partition need not exist yet.
  [[nodiscard]] Generation GenerationOf(const std::string& partition) const {
    const auto swapped = generations.find(partition);
    return swapped == generations.end() ? first_generation() : swapped->second;
  }
  // Fails with kPartitionMissing unless the bucket's generation is a first or a current one.
  [[nodiscard]] Result<Generation> GenerationOf(const BucketId& bucket) const;
  [[nodiscard]] Generation first_generation() const {
    return {GenerationId{}, *descriptor.bucket_count, options.lake};
  }
  // The key that picks a row's bucket in that generation. It borrows the table.
  [[nodiscard]] Result<KeyCodec> BucketKeyOf(const Generation& generation) const;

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
};

// The error for a bucket of a generation that has been replaced, which counts as a drop.
std::unexpected<Error> GenerationReplaced(const TableInfo& table);

// Column names with their values, in any order.
using PartitionSpec = std::vector<std::pair<std::string, std::string>>;

std::string Encode(const DatabaseInfo& database);
// Without its earlier schemas, each of which is an entry of its own.
std::string Encode(const TableInfo& table);
std::string Encode(const PartitionInfo& partition);
Result<DatabaseInfo> DecodeDatabase(std::string_view stored);
using SchemaFinder = std::function<Result<std::shared_ptr<const Schema>>(SchemaId)>;
// `find_earlier` is asked for each of the table's earlier schemas.
Result<TableInfo> DecodeTable(std::string_view stored, const SchemaFinder& find_earlier);
Result<PartitionInfo> DecodePartition(std::string_view stored);

}  // namespace freshet
