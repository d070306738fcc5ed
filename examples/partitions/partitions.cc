// Partitioned tables through the C++ client. Its one argument is the server's address.

#include <cstdlib>
#include <fluss.hpp>
#include <iostream>
#include <map>

namespace {

using fluss::DataType;

void Check(const fluss::Result& result) {
  if (result.Ok()) return;
  std::cerr << "error " << result.error_code << ": " << result.error_message << '\n';
  std::exit(1);
}

fluss::Table Recreate(fluss::Connection& connection, const fluss::TablePath& path,
                      const fluss::TableDescriptor& descriptor) {
  fluss::Admin admin;
  Check(connection.GetAdmin(admin));
  Check(admin.DropTable(path, true));
  Check(admin.CreateTable(path, descriptor));
  fluss::Table table;
  Check(connection.GetTable(path, table));
  return table;
}

void LogTable(fluss::Connection& connection) {
  const fluss::TablePath path("fluss", "visits");
  const auto schema = fluss::Schema::NewBuilder()
                          .AddColumn("page", DataType::String())
                          .AddColumn("dt", DataType::String())
                          .AddColumn("region", DataType::String())
                          .Build();
  const auto descriptor = fluss::TableDescriptor::NewBuilder()
                              .SetSchema(schema)
                              .SetPartitionKeys({"dt", "region"})
                              .SetBucketCount(1)
                              .Build();
  fluss::Table table = Recreate(connection, path, descriptor);
  fluss::Admin admin;
  Check(connection.GetAdmin(admin));
  Check(admin.CreatePartition(path, {{"dt", "2024-01-15"}, {"region", "US"}}));

  fluss::AppendWriter writer;
  Check(table.NewAppend().CreateWriter(writer));
  const auto visit = [&](const char* page, const char* region) {
    fluss::GenericRow row = table.NewRow();
    row.Set("page", page);
    row.Set("dt", "2024-01-15");
    row.Set("region", region);
    Check(writer.Append(row));
    Check(writer.Flush());
  };
  visit("/home", "US");
  visit("/shop", "EU");  // This creates its partition.

  std::vector<fluss::PartitionInfo> partitions;
  Check(admin.ListPartitionInfos(path, partitions));
  std::map<std::string, int64_t> ids;
  for (const auto& partition : partitions) ids[partition.partition_name] = partition.partition_id;
  const int64_t us = ids.at("2024-01-15$US");
  const int64_t eu = ids.at("2024-01-15$EU");

  fluss::LogScanner scanner;
  Check(table.NewScan().CreateLogScanner(scanner));
  const auto print_next = [&] {
    fluss::ScanRecords records;
    Check(scanner.Poll(30'000, records));
    for (const auto& record : records) {
      std::cout << "bucket " << record.bucket_id << ", offset " << record.offset << ": "
                << record.row.GetString("page") << " in " << record.row.GetString("region") << '\n';
    }
  };
  Check(scanner.SubscribePartitionBuckets(us, 0, fluss::EARLIEST_OFFSET));
  print_next();
  Check(scanner.UnsubscribePartition(us, 0));
  visit("/help", "US");
  Check(scanner.SubscribePartitionBuckets({{eu, 0, fluss::EARLIEST_OFFSET}}));
  print_next();

  std::unordered_map<int32_t, int64_t> ends;
  Check(admin.ListPartitionOffsets(path, "2024-01-15$US", {0}, fluss::OffsetSpec::Latest(), ends));
  std::cout << "2024-01-15$US ends at offset " << ends[0] << '\n';
}

void KeyedTable(fluss::Connection& connection) {
  const auto schema = fluss::Schema::NewBuilder()
                          .AddColumn("region", DataType::String())
                          .AddColumn("zone", DataType::Int())
                          .AddColumn("user", DataType::BigInt())
                          .AddColumn("score", DataType::Int())
                          .SetPrimaryKeys({"region", "zone", "user"})
                          .Build();
  const auto descriptor = fluss::TableDescriptor::NewBuilder()
                              .SetSchema(schema)
                              .SetPartitionKeys({"region", "zone"})
                              .SetBucketCount(1)
                              .Build();
  fluss::Table table = Recreate(connection, {"fluss", "scores"}, descriptor);

  fluss::GenericRow row = table.NewRow();
  row.Set("region", "APAC");
  row.Set("zone", 1);
  row.Set("user", int64_t{1001});
  fluss::UpsertWriter writer;
  Check(table.NewUpsert().CreateWriter(writer));
  const auto score = [&](int32_t value) {
    row.Set("score", value);
    fluss::WriteResult stored;
    Check(writer.Upsert(row, stored));
    Check(stored.Wait());
  };
  score(10);
  score(20);

  fluss::Lookuper lookuper;
  Check(table.NewLookup().CreateLookuper(lookuper));
  fluss::LookupResult found;
  Check(lookuper.Lookup(row, found));
  std::cout << "lookup: " << found.GetInt32("score") << '\n';

  fluss::Admin admin;
  Check(connection.GetAdmin(admin));
  std::vector<fluss::PartitionInfo> partitions;
  Check(admin.ListPartitionInfos(table.GetTablePath(), partitions));
  fluss::LogScanner scanner;
  Check(table.NewScan().CreateLogScanner(scanner));
  Check(scanner.SubscribePartitionBuckets(partitions[0].partition_id, 0, fluss::SNAPSHOT_OFFSET));
  fluss::ScanRecords records;
  Check(scanner.Poll(30'000, records));
  for (const auto& record : records)
    std::cout << "snapshot: " << record.row.GetInt32("score") << '\n';
  score(30);
  Check(scanner.Poll(30'000, records));
  for (const auto& record : records) {
    const bool before = record.change_type == fluss::ChangeType::UpdateBefore;
    std::cout << (before ? "was: " : "now: ") << record.row.GetInt32("score") << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  fluss::Configuration config;
  if (argc > 1) config.bootstrap_servers = argv[1];
  fluss::Connection connection;
  Check(fluss::Connection::Create(config, connection));
  try {
    LogTable(connection);
    KeyedTable(connection);
  } catch (const std::exception& misuse) {
    std::cerr << misuse.what() << '\n';
    return 1;
  }
}
