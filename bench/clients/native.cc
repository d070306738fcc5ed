// Appends, upserts and scans row by row with Freshet's client, as JavaClient.java does with
// Fluss's. Arguments: the server, a file of events, the rows in a round, and the rounds.

#include <array>
#include <ctime>
#include <fluss.hpp>
#include <fstream>
#include <iostream>

namespace {

using fluss::DataType;

constexpr int32_t kBuckets = 4;
constexpr int64_t kKeys = 100'000;

struct Event {
  int64_t user = 0;
  double amount = 0;
  int32_t quantity = 0;
  std::array<std::string, 5> texts;
};

void Check(const fluss::Result& result) {
  if (!result.Ok()) throw std::runtime_error(result.error_message);
}

void Fill(fluss::GenericRow& row, int64_t id, int64_t at, const Event& event) {
  row.SetInt64(0, id);
  row.SetInt64(1, at);
  row.SetInt64(2, event.user);
  row.SetFloat64(3, event.amount);
  row.SetInt32(4, event.quantity);
  for (size_t i = 0; i < event.texts.size(); ++i) row.SetString(5 + i, event.texts[i]);
}

fluss::Table Create(fluss::Connection& connection, const char* name,
                    const std::vector<std::string>& key) {
  auto schema = fluss::Schema::NewBuilder().SetPrimaryKeys(key);
  for (const char* column : {"id", "at", "user"}) schema.AddColumn(column, DataType::BigInt());
  schema.AddColumn("amount", DataType::Double()).AddColumn("quantity", DataType::Int());
  for (const char* column : {"kind", "country", "device", "path", "visit"})
    schema.AddColumn(column, DataType::String());
  fluss::Admin admin;
  Check(connection.GetAdmin(admin));
  Check(admin.DropTable({"fluss", name}, true));
  Check(admin.CreateTable({"fluss", name}, {.schema = schema.Build(), .bucket_count = kBuckets}));
  fluss::Table table;
  Check(connection.GetTable({"fluss", name}, table));
  return table;
}

// Returns a sum over every field, which both clients must agree on.
int64_t Scan(fluss::Table& table, int64_t rows) {
  fluss::LogScanner scanner;
  Check(table.NewScan().CreateLogScanner(scanner));
  for (int32_t bucket = 0; bucket < kBuckets; ++bucket) Check(scanner.Subscribe(bucket, 0));
  int64_t sum = 0;
  for (fluss::ScanRecords records; rows > 0; rows -= static_cast<int64_t>(records.Count())) {
    Check(scanner.Poll(60'000, records));
    if (records.IsEmpty()) throw std::runtime_error("rows are missing");
    for (const fluss::ScanRecord& record : records) {
      const fluss::RowView& row = record.row;
      sum += row.GetInt64(0) + row.GetInt64(1) + row.GetInt64(2) +
             static_cast<int64_t>(row.GetFloat64(3)) + row.GetInt32(4);
      for (size_t i = 5; i < 10; ++i) sum += std::ssize(row.GetString(i));
    }
  }
  return sum;
}

void Measure(const char* work, int64_t rows, const auto& run) {
  const std::clock_t start = std::clock();
  run();
  std::cout << work << ' ' << rows * CLOCKS_PER_SEC / (std::clock() - start) << '\n';
}

void Round(fluss::Connection& connection, const std::vector<Event>& events, int64_t rows) {
  fluss::Table log = Create(connection, "client_log", {});
  fluss::Table keyed = Create(connection, "client_keyed", {"id"});
  fluss::GenericRow row(10);
  Measure("append", rows, [&] {
    fluss::AppendWriter writer;
    Check(log.NewAppend().CreateWriter(writer));
    for (int64_t i = 0; i < rows; ++i) {
      Fill(row, i, i, events[i % events.size()]);
      Check(writer.Append(row));
    }
    Check(writer.Flush());
  });
  Measure("upsert", rows, [&] {
    fluss::UpsertWriter writer;
    Check(keyed.NewUpsert().CreateWriter(writer));
    for (int64_t i = 0; i < rows; ++i) {
      Fill(row, i % kKeys, i, events[i % events.size()]);
      Check(writer.Upsert(row));
    }
    Check(writer.Flush());
  });
  int64_t sum = 0;
  Measure("scan", rows, [&] { sum = Scan(log, rows); });
  std::cout << "sum " << sum << '\n';
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): a failure ends the benchmark with its message.
int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  std::vector<Event> events;
  std::ifstream file(arguments.at(1));
  for (Event event; file >> event.user >> event.amount >> event.quantity; events.push_back(event)) {
    for (std::string& text : event.texts) file >> text;
  }
  fluss::Connection connection;
  Check(fluss::Connection::Create({.bootstrap_servers = arguments.at(0)}, connection));
  for (int round = std::stoi(arguments.at(3)); round > 0; --round)
    Round(connection, events, std::stoll(arguments.at(2)));
}
