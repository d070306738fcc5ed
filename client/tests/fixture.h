#pragma once

#include <gmock/gmock.h>

#include <chrono>
#include <cstdlib>
#include <fluss.hpp>
#include <string>
#include <vector>

// The server is the one at $BOOTSTRAP_SERVERS, which may be Freshet or Fluss. The tests that need
// Freshet have that in their names.
namespace fluss::test {

inline void Must(const Result& result) {
  if (!result.Ok())
    throw std::runtime_error(std::to_string(result.error_code) + ": " + result.error_message);
}

MATCHER_P2(FailsWith, code, text, "") {
  *result_listener << arg.error_code << ": " << arg.error_message;
  return arg.error_code == code && arg.error_message.contains(text);
}

class ClientTest : public testing::Test {
 protected:
  static Configuration Config() {
    const char* servers = std::getenv("BOOTSTRAP_SERVERS");
    if (!servers) throw std::runtime_error("BOOTSTRAP_SERVERS is not set");
    return {.bootstrap_servers = servers};
  }

  static Schema::Builder Events() {
    return Schema::NewBuilder()
        .AddColumn("id", DataType::Int())
        .AddColumn("name", DataType::String());
  }

  ClientTest() {
    Connect(Config());
    Must(admin.CreateDatabase(path.database_name, {}));
  }

  void Connect(const Configuration& config) {
    Must(Connection::Create(config, connection));
    Must(connection.GetAdmin(admin));
    if (table.Available()) Must(connection.GetTable(path, table));
  }

  void Create(Schema::Builder schema, TableDescriptor::Builder builder = {}) {
    Must(admin.CreateTable(path, builder.SetSchema(schema.Build()).Build()));
    Must(connection.GetTable(path, table));
  }

  [[nodiscard]] GenericRow Event(int32_t id, std::string name = "") const {
    GenericRow row = table.NewRow();
    row.Set("id", id);
    row.Set("name", std::move(name));
    return row;
  }

  AppendWriter Appends() {
    AppendWriter writer;
    Must(table.NewAppend().CreateWriter(writer));
    return writer;
  }

  UpsertWriter Upserts() {
    UpsertWriter writer;
    Must(table.NewUpsert().CreateWriter(writer));
    return writer;
  }

  LookupResult Find(const GenericRow& key) {
    Lookuper lookuper;
    Must(table.NewLookup().CreateLookuper(lookuper));
    LookupResult result;
    Must(lookuper.Lookup(key, result));
    return result;
  }

  void SubscribeAll(LogScanner& scanner, int64_t offset = EARLIEST_OFFSET) {
    const TableInfo info = table.GetTableInfo();
    std::vector<PartitionInfo> partitions;
    if (info.is_partitioned) Must(admin.ListPartitionInfos(path, partitions));
    for (int32_t bucket = 0; bucket < info.num_buckets; ++bucket) {
      if (!info.is_partitioned) Must(scanner.Subscribe(bucket, offset));
      for (const PartitionInfo& partition : partitions) {
        Must(scanner.SubscribePartitionBuckets(partition.partition_id, bucket, offset));
      }
    }
  }

  LogScanner Scanner(int64_t offset = EARLIEST_OFFSET) {
    LogScanner scanner;
    Must(table.NewScan().CreateLogScanner(scanner));
    SubscribeAll(scanner, offset);
    return scanner;
  }

  // Polls until there are at least `count`.
  static std::vector<ScanRecord> Take(LogScanner& scanner, size_t count) {
    std::vector<ScanRecord> all;
    for (ScanRecords records; all.size() < count;
         all.insert(all.end(), records.begin(), records.end())) {
      Must(scanner.Poll(30'000, records));
      if (records.IsEmpty())
        throw std::runtime_error("only " + std::to_string(all.size()) + " records came");
    }
    return all;
  }

  std::vector<int32_t> Ids(size_t count, int64_t offset = EARLIEST_OFFSET) {
    LogScanner scanner = Scanner(offset);
    std::vector<int32_t> ids;
    for (const ScanRecord& record : Take(scanner, count)) ids.push_back(record.row.GetInt32("id"));
    return ids;
  }

  const TablePath path{
      "db" + std::to_string(std::chrono::steady_clock::now().time_since_epoch().count()), "t"};
  Connection connection;
  Admin admin;
  Table table;
};

}  // namespace fluss::test
