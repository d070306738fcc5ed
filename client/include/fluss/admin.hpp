#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "fluss/handle.hpp"
#include "fluss/result.hpp"
#include "fluss/schema.hpp"

namespace freshet::client {
class Cluster;
}

namespace fluss {

enum class OffsetType { Earliest, Latest, Timestamp };

struct OffsetSpec {
  OffsetType type;
  int64_t timestamp = 0;

  static OffsetSpec Earliest() { return {OffsetType::Earliest}; }
  // The offset that the next record will get.
  static OffsetSpec Latest() { return {OffsetType::Latest}; }
  // The first record stored at or after a time, in milliseconds since 1970.
  static OffsetSpec Timestamp(int64_t ts) { return {OffsetType::Timestamp, ts}; }
};

struct BucketOffset {
  int64_t table_id;
  int64_t partition_id;  // -1 for a table without partitions.
  int32_t bucket_id;
  int64_t offset;
};

struct LakeSnapshot {
  int64_t snapshot_id;
  std::vector<BucketOffset> bucket_offsets;
};

struct PartitionInfo {
  int64_t partition_id;
  std::string partition_name;  // Its values in the order of the partition key, joined by '$'.
};

struct ServerNode {
  int32_t id;
  std::string host;
  uint32_t port;
  std::string server_type;  // "CoordinatorServer" or "TabletServer".
  std::string uid;
};

struct DatabaseDescriptor {
  std::string comment;
  std::unordered_map<std::string, std::string> properties;
};

struct DatabaseInfo {
  std::string database_name;
  std::string comment;
  std::unordered_map<std::string, std::string> properties;
  int64_t created_time = 0;
  int64_t modified_time = 0;
};

// The catalog. Thread-safe. A change whose reply is lost is not sent again: it fails with
// NETWORK_EXCEPTION or REQUEST_TIME_OUT, and may have been made.
class Admin : public detail::Handle<freshet::client::Cluster> {
 public:
  Result CreateDatabase(const std::string& database_name, const DatabaseDescriptor& descriptor,
                        bool ignore_if_exists = false);
  Result DropDatabase(const std::string& database_name, bool ignore_if_not_exists = false,
                      bool cascade = true);
  Result ListDatabases(std::vector<std::string>& out);
  Result DatabaseExists(const std::string& database_name, bool& out);
  Result GetDatabaseInfo(const std::string& database_name, DatabaseInfo& out);

  Result CreateTable(const TablePath& table_path, const TableDescriptor& descriptor,
                     bool ignore_if_exists = false);
  Result DropTable(const TablePath& table_path, bool ignore_if_not_exists = false);
  Result ListTables(const std::string& database_name, std::vector<std::string>& out);
  Result TableExists(const TablePath& table_path, bool& out);
  Result GetTableInfo(const TablePath& table_path, TableInfo& out);
  Result GetLatestLakeSnapshot(const TablePath& table_path, LakeSnapshot& out);

  // A spec has a value for each column of the partition key. For a listing, some will do.
  Result CreatePartition(const TablePath& table_path,
                         const std::unordered_map<std::string, std::string>& partition_spec,
                         bool ignore_if_exists = false);
  Result DropPartition(const TablePath& table_path,
                       const std::unordered_map<std::string, std::string>& partition_spec,
                       bool ignore_if_not_exists = false);
  Result ListPartitionInfos(const TablePath& table_path, std::vector<PartitionInfo>& out);
  Result ListPartitionInfos(const TablePath& table_path,
                            const std::unordered_map<std::string, std::string>& partition_spec,
                            std::vector<PartitionInfo>& out);

  // Both give each bucket's offset by its id.
  Result ListOffsets(const TablePath& table_path, const std::vector<int32_t>& bucket_ids,
                     const OffsetSpec& offset_spec, std::unordered_map<int32_t, int64_t>& out);
  Result ListPartitionOffsets(const TablePath& table_path, const std::string& partition_name,
                              const std::vector<int32_t>& bucket_ids, const OffsetSpec& offset_spec,
                              std::unordered_map<int32_t, int64_t>& out);

  Result GetServerNodes(std::vector<ServerNode>& out);
};

}  // namespace fluss
