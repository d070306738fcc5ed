#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/ids.h"
#include "fault.h"
#include "fluss/admin.hpp"
#include "wire/frame.h"

// The bodies of the requests that the client sends, and of their replies. What is read from a reply
// may borrow from it.
namespace freshet::client {

using Path = fluss::TablePath;
using Spec = std::unordered_map<std::string, std::string>;

struct Request {
  ApiKey key;
  std::string body;
};

struct Endpoint {
  std::string host;
  int32_t port = 0;

  auto operator<=>(const Endpoint&) const = default;
};

inline std::string format_as(const Endpoint& at) { return fmt::format("{}:{}", at.host, at.port); }

// The handshake and the catalog.

Fault ReadError(std::string_view reply);

Request ApiVersions();
// The newest version of each call.
Outcome<std::unordered_map<ApiKey, int16_t>> ReadApiVersions(std::string_view reply);
Request Authenticate(std::string_view mechanism, std::string_view token);

// A table that has no partitions, or one partition by name or id.
struct Owner {
  Path table;
  std::optional<std::string> partition_name;
  std::optional<PartitionId> partition;
};

struct Metadata {
  struct Server {
    int32_t id = 0;
    Endpoint endpoint;
  };
  struct Buckets {
    TableId table{};
    std::optional<PartitionId> partition;
    std::string partition_name;
    std::vector<std::optional<Endpoint>> leaders;  // One for each bucket.
  };

  std::optional<Server> coordinator;
  std::vector<Server> tablet_servers;
  std::vector<Buckets> owners;
};

// With no owner it asks only for the servers.
Request GetMetadata(const Owner* owner);
Outcome<Metadata> ReadMetadata(std::string_view reply);

// A description in JSON, with what else the reply says of it.
struct Description {
  std::string_view json;
  TableId table{};
  int32_t schema_id = 0;
  int64_t created = 0;
  int64_t modified = 0;
};

Request AboutDatabase(ApiKey key, std::string_view database);
Request AboutTable(ApiKey key, const Path& table);
Request CreateDatabase(std::string_view database, std::string_view json, bool ignore);
Request DropDatabase(std::string_view database, bool ignore, bool cascade);
Request CreateTable(const Path& table, std::string_view json, bool ignore);
Request DropTable(const Path& table, bool ignore);
// To create or drop one.
Request ChangePartition(ApiKey key, const Path& table, const Spec& spec, bool ignore);
Request ListPartitions(const Path& table, const Spec& partial);
Request GetSchema(const Path& table, SchemaId id);

Outcome<bool> ReadExists(std::string_view reply);
// Of databases or tables.
Outcome<std::vector<std::string>> ReadNames(std::string_view reply);
Outcome<Description> ReadDatabaseInfo(std::string_view reply);
Outcome<Description> ReadTableInfo(std::string_view reply);
Outcome<Description> ReadSchema(std::string_view reply);
Outcome<std::vector<fluss::PartitionInfo>> ReadPartitions(std::string_view reply);
Outcome<fluss::LakeSnapshot> ReadLakeSnapshot(std::string_view reply);

// Rows.

// What a reply says of one bucket.
struct Answer {
  std::optional<PartitionId> partition;
  int32_t bucket = 0;
  std::optional<Fault> fault;
  int64_t offset = 0;
  float pressure = 0;
  std::string_view records;
};

Request InitWriter(const Path& table);
Outcome<int64_t> ReadWriterId(std::string_view reply);

struct WritePart {
  BucketId bucket;
  std::string_view records;
};
struct WriteOptions {
  bool keyed = false;
  std::span<const int32_t> targets;
  int32_t acks = -1;
  int32_t timeout_ms = 0;
};
// The parts are of one table, and there is at least one.
Request Write(const WriteOptions& options, std::span<const WritePart> parts);
Outcome<std::vector<Answer>> ReadWrite(std::string_view reply);

struct FetchPart {
  BucketId bucket;
  int64_t offset = 0;
};
struct FetchOptions {
  std::span<const int32_t> columns;  // None for all.
  int32_t max_bytes = 0;
  int32_t max_bucket_bytes = 0;
  int32_t min_bytes = 0;
  int32_t max_wait_ms = 0;
};
Request Fetch(const FetchOptions& options, std::span<const FetchPart> parts);
Outcome<std::vector<Answer>> ReadFetch(std::string_view reply);

Request ListOffsets(const BucketId& owner, std::span<const int32_t> buckets,
                    const fluss::OffsetSpec& spec);
Outcome<std::vector<Answer>> ReadOffsets(std::string_view reply);

// Of a key or a prefix.
Request Lookup(ApiKey key, const BucketId& bucket, std::string_view bytes);
Outcome<std::vector<std::string_view>> ReadLookup(std::string_view reply);

Request LimitScan(const BucketId& bucket, int32_t limit);
Outcome<std::string_view> ReadLimitScan(std::string_view reply);

struct KvPage {
  std::string_view cursor;
  std::string_view values;
  int64_t log_offset = 0;
  bool more = false;
};
// Sequence 0 starts a scan of `bucket`, and the others go on with `cursor`.
Request ScanKv(const BucketId& bucket, std::string_view cursor, int32_t sequence, int32_t bytes);
Request CloseScan(std::string_view cursor);
Outcome<KvPage> ReadKvPage(std::string_view reply);

}  // namespace freshet::client
