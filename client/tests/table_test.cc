#include <ranges>
#include <thread>

#include "fixture.h"

namespace fluss::test {
namespace {

using testing::ElementsAre;

TEST_F(ClientTest, ThreadsShareAWriterAndASmallBufferAndKeepTheirOrder) {
  constexpr int32_t kThreads = 4;
  constexpr int32_t kRows = 5000;
  Configuration config = Config();
  config.writer_batch_size = 4096;
  config.writer_buffer_memory_size = 64 << 10;
  Connect(config);
  Create(Events(), TableDescriptor::NewBuilder().SetBucketCount(3).SetBucketKeys({"name"}));
  AppendWriter writer = Appends();
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int32_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (int32_t i = 0; i < kRows; ++i) Must(writer.Append(Event(i, std::to_string(thread))));
      Must(writer.Flush());
    });
  }
  threads.clear();
  LogScanner scanner = Scanner();
  std::map<std::string, int32_t> next;
  for (const auto& [offset, timestamp, change, row] : Take(scanner, size_t{kThreads} * kRows)) {
    ASSERT_EQ(row.GetInt32("id"), next[std::string(row.GetString("name"))]++);
  }
}

TEST_F(ClientTest, ASubscriptionStartsInsideABatchAndProjectsInAnyOrder) {
  Create(Events());
  AppendWriter writer = Appends();
  for (int32_t i = 0; i < 4; ++i) Must(writer.Append(Event(i, "n" + std::to_string(i))));
  Must(writer.Flush());
  EXPECT_THAT(Ids(2, 2), ElementsAre(2, 3));

  LogScanner scanner;
  Must(table.NewScan().ProjectByName({"name", "id"}).CreateLogScanner(scanner));
  Must(scanner.Subscribe(0, 3));
  const RowView row = Take(scanner, 1)[0].row;
  EXPECT_EQ(row.GetString(0), "n3");
  EXPECT_EQ(row.GetInt32(1), 3);
  EXPECT_THROW(row.GetInt64(1), std::runtime_error);
  EXPECT_THROW(row.GetInt32(2), std::out_of_range);

  ScanRecords records;
  Must(scanner.Subscribe(0, 99));
  EXPECT_THAT(scanner.Poll(30'000, records),
              FailsWith(ErrorCode::LOG_OFFSET_OUT_OF_RANGE_EXCEPTION, "bucket 0"));
  EXPECT_THAT(scanner.Subscribe(1, 0), FailsWith(ErrorCode::CLIENT_ERROR, "no bucket 1"));
}

TEST_F(ClientTest, ABadRowIsRefusedByColumnAndLeavesTheBatchWhole) {
  Create(Events()
             .AddColumn("price", DataType::Decimal(4, 2))
             .AddColumn("small", DataType::TinyInt())
             .AddColumn("at", DataType::Timestamp(9)));
  AppendWriter writer = Appends();
  Must(writer.Append(Event(1)));
  const auto refused = [&](const char* column, auto value, const char* why) {
    GenericRow row = Event(9);
    row.Set(column, value);
    const Result result = writer.Append(row);
    EXPECT_THAT(result, FailsWith(ErrorCode::CLIENT_ERROR, column));
    EXPECT_THAT(result.error_message, testing::HasSubstr(why));
  };
  refused("id", "one", "cannot hold text");
  refused("id", int64_t{1} << 40, "does not fit");
  refused("name", "\xff", "UTF-8");
  refused("price", "99.995", "does not fit");
  refused("price", "1,5", "not a decimal");
  refused("small", 128, "does not fit");
  refused("at", Timestamp::FromMillis(int64_t{1} << 60), "does not fit");
  EXPECT_THAT(writer.Append(Event(9, std::string(11 << 20, 'x'))),
              FailsWith(ErrorCode::RECORD_TOO_LARGE_EXCEPTION, ""));
  EXPECT_THROW(Event(9).Set("nome", 1), std::runtime_error);
  WriteResult last;
  Must(writer.Append(Event(2), last));
  Must(last.Wait());
  EXPECT_THAT(Ids(2), ElementsAre(1, 2));
}

TEST_F(ClientTest, TextThatAnIndexedLogWouldCutIsRefused) {
  Create(Events().AddColumn("code", DataType::Char(3)),
         TableDescriptor::NewBuilder().SetProperty("table.log.format", "indexed"));
  AppendWriter writer = Appends();
  GenericRow row = Event(1);
  row.Set("code", "éé");
  EXPECT_THAT(writer.Append(row), FailsWith(ErrorCode::CLIENT_ERROR, "'code': 4 bytes"));
  row.Set("code", "éa");
  Must(writer.Append(row));
  Must(writer.Flush());
  EXPECT_THAT(Ids(1), ElementsAre(1));
}

TEST_F(ClientTest, WritersOfOneConnectionKeepTheirOrderBetweenThem) {
  Create(Events().AddColumn("score", DataType::BigInt()).SetPrimaryKeys({"id"}));
  UpsertWriter whole = Upserts();
  UpsertWriter part;
  Must(table.NewUpsert().PartialUpdateByName({"id", "score"}).CreateWriter(part));
  GenericRow scored = Event(1, "ignored");
  scored.Set("score", 7);
  Must(whole.Upsert(Event(1, "ash")));
  Must(part.Upsert(scored));
  Must(whole.Upsert(Event(2)));
  Must(whole.Delete(Event(2)));
  Must(whole.Flush());
  const LookupResult found = Find(Event(1));
  EXPECT_EQ(found.GetString("name"), "ash");
  EXPECT_EQ(found.GetInt64("score"), 7);
  EXPECT_FALSE(Find(Event(2)).Found());
}

TEST_F(ClientTest, ARefusedBatchIsReportedOnceAndThoseBehindItAreStored) {
  Create(Events().SetPrimaryKeys({"id"}),
         TableDescriptor::NewBuilder().SetProperty("table.delete.behavior", "disable"));
  UpsertWriter good = Upserts();
  UpsertWriter bad = Upserts();
  for (int32_t i = 0; i < 3; ++i) {
    Must(good.Upsert(Event(i)));
    Must(bad.Delete(Event(i)));
  }
  EXPECT_THAT(bad.Flush(), FailsWith(ErrorCode::DELETION_DISABLED_EXCEPTION, ""));
  Must(bad.Flush());
  Must(good.Upsert(Event(3)));
  Must(good.Flush());
  EXPECT_THAT(Ids(4), ElementsAre(0, 1, 2, 3));
}

TEST_F(ClientTest, APrefixFindsItsRows) {
  Create(Events().SetPrimaryKeys({"name", "id"}),
         TableDescriptor::NewBuilder().SetBucketCount(3).SetBucketKeys({"name"}));
  UpsertWriter writer = Upserts();
  for (int32_t i = 0; i < 6; ++i) Must(writer.Upsert(Event(i, i < 2 ? "a" : "ab")));
  Must(writer.Flush());
  PrefixLookuper lookuper;
  EXPECT_THAT(table.NewPrefixLookup({"id"}, lookuper),
              FailsWith(ErrorCode::CLIENT_ERROR, "bucket keys"));
  Must(table.NewPrefixLookup({"name"}, lookuper));
  PrefixLookupResult rows;
  Must(lookuper.PrefixLookup(Event(9, "a"), rows));
  ASSERT_EQ(rows.Size(), 2);
  EXPECT_EQ(rows.GetRow(1).GetInt32("id"), 1);
}

TEST_F(ClientTest, BufferedRowsAreSentWhenTheLastHandleGoes) {
  Create(Events());
  Must(Appends().Append(Event(1)));
  Connect(Config());
  EXPECT_THAT(Ids(1), ElementsAre(1));
}

TEST_F(ClientTest, AWriteToADroppedTableFails) {
  Create(Events());
  AppendWriter writer = Appends();
  Must(writer.Append(Event(1)));
  Must(writer.Flush());
  Must(admin.DropTable(path));
  Create(Events());
  // Fluss stops a dropped table's buckets a moment later.
  Result result;
  for (int i = 0; i < 10'000 && result.Ok(); ++i)
    result = writer.Append(Event(2)).Ok() ? writer.Flush() : result;
  EXPECT_THAT(result, FailsWith(ErrorCode::TABLE_NOT_EXIST, ""));
}

}  // namespace
}  // namespace fluss::test
