#include <arrow/api.h>
#include <arrow/json/from_string.h>

#include <format>
#include <set>

#include "fixture.h"

namespace fluss::test {
namespace {

using Batch = std::shared_ptr<arrow::RecordBatch>;

Batch FromJson(const arrow::FieldVector& fields, const std::string& rows) {
  return arrow::RecordBatch::FromStructArray(
             arrow::json::ArrayFromJSONString(arrow::struct_(fields), rows).ValueOrDie())
      .ValueOrDie();
}

class ArrowTest : public ClientTest {
 protected:
  static Schema::Builder Rich() {
    return Events()
        .AddColumn("flag", DataType::Boolean())
        .AddColumn("price", DataType::Decimal(30, 2))
        .AddColumn("at", DataType::TimestampLtz(6))
        .AddColumn("point", DataType::Row({{"x", DataType::Double()},
                                           {"tags", DataType::Array(DataType::String())}}))
        .AddColumn("counts", DataType::Map(DataType::String(), DataType::BigInt()));
  }

  static Batch RichRows() {
    using arrow::field;
    std::string rows;
    for (int i = 0; i < 300; ++i) {
      rows +=
          i % 7 == 3
              ? std::format(R"([{}, "us", null, null, null, null, null],)", i)
              : std::format(
                    R"([{0}, "eu", true, "-1.50", -1001, [0.5, ["a", null, "{0}"]], [["k", {0}]]],)",
                    i);
    }
    rows.back() = ']';
    return FromJson({field("id", arrow::int32()), field("name", arrow::utf8()),
                     field("flag", arrow::boolean()), field("price", arrow::decimal128(30, 2)),
                     field("at", arrow::timestamp(arrow::TimeUnit::MICRO, "UTC")),
                     field("point", arrow::struct_({field("x", arrow::float64()),
                                                    field("tags", arrow::list(arrow::utf8()))})),
                     field("counts", arrow::map(arrow::utf8(), arrow::int64()))},
                    "[" + rows);
  }

  // Each row of the batches must be that of `all` with its id.
  static int64_t CountMatching(const ArrowRecordBatches& batches, const Batch& all) {
    int64_t count = 0;
    for (const auto& polled : batches) {
      const Batch batch = polled->GetArrowRecordBatch();
      EXPECT_TRUE(batch->ValidateFull().ok());
      for (int64_t row = 0; row < batch->num_rows(); ++row, ++count) {
        const int32_t id =
            std::static_pointer_cast<arrow::Int32Array>(batch->column(0))->Value(row);
        for (int i = 0; i < all->num_columns(); ++i) {
          EXPECT_TRUE(batch->column(i)->RangeEquals(row, row + 1, id, all->column(i)))
              << id << " " << i;
        }
      }
    }
    return count;
  }

  int64_t CountScanned(int64_t count, const Batch& all, int64_t offset = EARLIEST_OFFSET) {
    LogScanner scanner;
    Must(table.NewScan().CreateRecordBatchLogScanner(scanner));
    SubscribeAll(scanner, offset);
    int64_t seen = 0;
    for (ArrowRecordBatches batches; seen < count; seen += CountMatching(batches, all)) {
      Must(scanner.PollRecordBatch(30'000, batches));
      if (batches.Empty()) break;
    }
    return seen;
  }
};

TEST_F(ArrowTest, ASliceGoesInAndComesOutEqualFromAnyOffset) {
  Configuration config = Config();
  config.writer_batch_size = 5000;
  Connect(config);
  Create(Rich());
  const Batch all = RichRows();
  WriteResult stored;
  Must(Appends().AppendArrowBatch(all->Slice(11, 250), stored));
  Must(stored.Wait());
  EXPECT_EQ(CountScanned(245, all, 5), 245);

  LogScanner scanner = Scanner();
  const RowView row = Take(scanner, 1)[0].row;
  EXPECT_EQ(row.GetDecimalString("price"), "-1.50");
  EXPECT_EQ(row.GetTimestamp("at").nano_of_millisecond, 999'000);
  EXPECT_EQ(row.GetValue("point").Field("tags").At(2).GetString(), "11");

  BatchScanner last;
  Must(table.NewScan().Limit(100).CreateBucketBatchScanner({table.GetTableInfo().table_id, 0},
                                                           last));
  ArrowRecordBatches batches;
  Must(last.CollectAllBatches(batches));
  EXPECT_EQ(CountMatching(batches, all), 100);
  EXPECT_EQ(batches[0]->GetBaseOffset(), 150);
}

TEST_F(ArrowTest, ItsRowsGoWhereSingleRowsDo) {
  Create(Rich(),
         TableDescriptor::NewBuilder().SetPartitionKeys({"name"}).SetBucketCount(3).SetBucketKeys(
             {"id"}));
  AppendWriter writer = Appends();
  const Batch all = RichRows();
  Must(writer.AppendArrowBatch(all->SelectColumns({6, 5, 4, 3, 2, 1, 0}).ValueOrDie()));
  Must(writer.Flush());
  EXPECT_EQ(CountScanned(300, all), 300);

  for (int32_t id = 0; id < 300; ++id) Must(writer.Append(Event(id, id % 7 == 3 ? "us" : "eu")));
  Must(writer.Flush());
  LogScanner scanner = Scanner();
  std::set<std::tuple<int32_t, int64_t, int32_t>> places;
  for (const ScanRecord& record : Take(scanner, 600)) {
    places.emplace(record.row.GetInt32("id"), *record.partition_id, record.bucket_id);
  }
  EXPECT_EQ(places.size(), 300);
}

TEST_F(ArrowTest, ABatchThatDoesNotFitStoresNothing) {
  Create(Schema::NewBuilder()
             .AddColumn("id", DataType::Int().NotNull())
             .AddColumn("name", DataType::String()),
         TableDescriptor::NewBuilder().SetPartitionKeys({"name"}));
  AppendWriter writer = Appends();
  const auto id = arrow::field("id", arrow::int32());
  const auto name = arrow::field("name", arrow::utf8());
  const auto refused = [&](const arrow::FieldVector& fields, const char* rows, const char* why) {
    EXPECT_THAT(writer.AppendArrowBatch(FromJson(fields, rows)),
                FailsWith(ErrorCode::CLIENT_ERROR, why));
  };
  refused({id}, "[[1]]", "1 fields");
  refused({id->WithType(arrow::int64()), name}, R"([[1, "a"]])", "'id'");
  refused({name, id->WithName("key")}, R"([["a", 1]])", "no field 'id'");
  refused({id, name}, R"([[1, "a"], [null, "a"]])", "null is not allowed");
  refused({id, name}, R"([[1, "a"], [2, null]])", "partition column");
  Must(writer.Append(Event(7, "a")));
  Must(writer.Flush());
  EXPECT_THAT(Ids(1), testing::ElementsAre(7));
}

TEST_F(ArrowTest, FreshetGivesAKeyedBucketAsBatches) {
  Configuration config = Config();
  config.scanner_log_fetch_max_bytes_for_bucket = 100;
  Connect(config);
  Create(Events().SetPrimaryKeys({"id"}));
  UpsertWriter writer = Upserts();
  for (int32_t id = 0; id < 300; ++id) Must(writer.Upsert(Event(id, id % 7 == 3 ? "us" : "eu")));
  Must(writer.Flush());
  BatchScanner scanner;
  Must(table.NewScan().CreateBucketBatchScanner({table.GetTableInfo().table_id, 0}, scanner));
  ArrowRecordBatches batches;
  Must(scanner.CollectAllBatches(batches));
  EXPECT_GT(batches.Size(), 1);
  EXPECT_EQ(CountMatching(batches, RichRows()->SelectColumns({0, 1}).ValueOrDie()), 300);
}

}  // namespace
}  // namespace fluss::test
