// A batch of columns must do to a bucket just what the same writes do as a client's rows.

#include <ranges>

#include "format/row.h"
#include "table/row_router.h"
#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/random_rows.h"
#include "testing/seeds.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

using enum TypeKind;

TableDescriptor TableOfEveryType(const Properties& properties) {
  TableDescriptor table = KeyedTable();
  for (Field column : ColumnsOfEveryType()) {
    column.id = static_cast<int32_t>(table.schema.columns.size());
    table.schema.columns.push_back(std::move(column));
  }
  // A delete has no value for these.
  const DataType required{.kind = kInt, .nullable = false};
  table.schema.columns.push_back({"required", required});
  table.schema.columns.push_back(
      {"pair", {.kind = kRow, .nullable = false, .children = {{"first", required}}}});
  // Arrow rounds some of its values.
  table.schema.columns.push_back({"seconds", {.kind = kTimestamp, .precision = 0}});
  table.properties = properties;
  return table;
}

std::vector<Record> ChangelogOf(Bucket& bucket) {
  std::vector<Record> all;
  for (const std::string& batch : BatchesOf(bucket))
    all.append_range(RecordsOf(bucket.table()->format, batch));
  return all;
}

void ApplyAll(SimNode& sim, const std::shared_ptr<Bucket>& bucket, std::span<const Part> parts) {
  for (const Part& part : parts) {
    Must(bucket->writer().Apply(part.batch, part.deletes, {part.target.columns, part.target.merge},
                                {.transaction = 1, .time = sim.clock.Now()}));
  }
  Must(sim.Commit(bucket));
}

class BothEncodings : public testing::TestWithParam<Properties> {};

TEST_P(BothEncodings, GiveTheSameRowsAndChangelog) {
  for (const uint64_t seed : Seeds(3)) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    SimNode sim(seed);
    Must(sim.Open());
    const BucketId routed_id{sim.Create("routed", TableOfEveryType(GetParam()))};
    auto routed = sim.Find(routed_id);
    auto sent = sim.Find({sim.Create("sent", TableOfEveryType(GetParam()))});
    const std::shared_ptr<const Table> table = routed->table();
    const TableFormat& format = table->format;
    const KeyCodec codec = Must(KeyCodec::ForStoredKey(table->info->descriptor, format));

    // The first round has only new keys, and the others have repeats and deletes too.
    for (int round = 0; round < 4; ++round) {
      RowRouter router = Must(RowRouter::Make(table, {}, MergeMode::kEngine, {}));
      KvBatchBuilder batch(format.schema_id);
      std::vector<Value> values(format.columns().size());
      for (int64_t i = 0; i < 300; ++i) {
        const std::string made = RandomRow(format.kv_format, format.columns(), random);
        Must(DecodeRow(format.kv_format, format.columns(), made, values));
        values[0] = Value::Number(round == 0 ? i : static_cast<int64_t>(random() % 400));
        if (round % 2 == 1) values.back() = {};
        const bool removes = round > 1 && random() % 4 == 0;
        std::string key;
        std::string row;
        Must(codec.Encode(values, key));
        if (!removes) EncodeRow(format.kv_format, format.columns(), values, row);
        batch.Add({key, row});
        Must(router.Add(values, removes));
      }
      ApplyAll(sim, routed, router.Take());
      Must(sent->writer().Put(std::move(batch).Finish({})));
      Must(sim.Commit(sent));
      ASSERT_EQ(RowsOf(*routed), RowsOf(*sent));
    }
    ASSERT_EQ(ChangelogOf(*routed), ChangelogOf(*sent));

    const auto rows = RowsOf(*sent);
    routed = sent = nullptr;
    sim.Reboot();
    routed = sim.Find(routed_id);
    EXPECT_EQ(RowsOf(*routed), rows);
  }
}

INSTANTIATE_TEST_SUITE_P(EachTable, BothEncodings,
                         testing::Values(Properties(), Properties{{"table.changelog.image", "wal"}},
                                         Properties{{"table.merge-engine", "first_row"}},
                                         Properties{{"table.kv.format", "indexed"}},
                                         Properties{{"table.log.format", "compacted"}}));

TEST(RowRouter, RoutesColumnsAsItDoesRows) {
  SimNode sim;
  Must(sim.Open());
  TableDescriptor hashed_log = PlainTable(5);
  hashed_log.bucket_key = {"id"};
  TableDescriptor partitioned = Partitioned(KeyedTable(3));
  partitioned.schema.columns.back().type.nullable = false;
  for (int number = 0;
       const TableDescriptor& descriptor : {hashed_log, KeyedTable(5), partitioned}) {
    const auto table = std::make_shared<const Table>(
        Must(sim.node->catalog().GetTable(sim.Create(fmt::format("t{}", number++), descriptor))));
    RowRouter by_rows = Must(RowRouter::Make(table, {}, MergeMode::kEngine, {}));
    RowRouter by_columns = Must(RowRouter::Make(table, {}, MergeMode::kEngine, {}));
    ArrowWriter columns(table->format.layout, table->format.kv_format, SIZE_MAX);
    std::vector<Value> row;
    for (int64_t id = 0; id < 100; ++id) {
      row = {Value::Number(id), id % 7 == 0 ? Value() : Value::Bytes("x"),
             Value::Bytes(id % 2 == 0 ? "mon" : "tue")};
      row.resize(descriptor.schema.columns.size());
      Must(by_rows.Add(row));
      Must(columns.Add(row));
    }
    ASSERT_TRUE(by_columns.AddColumns(columns.View(), columns.rows()));
    row[0] = {};
    Must(columns.Add(row));
    EXPECT_FALSE(by_columns.AddColumns(columns.View(), columns.rows()));

    const auto by_target = [](RowRouter& router) {
      std::map<Target, std::string> parts;
      for (const Part& part : router.Take()) parts[part.target] += part.batch;
      return parts;
    };
    const auto expected = by_target(by_rows);
    EXPECT_GE(expected.size(), 5);
    EXPECT_EQ(by_target(by_columns), expected);
  }
}

TEST(RowRouter, RefusesATimeThatArrowCannotHoldBeforeTheCommit) {
  SimNode sim;
  Must(sim.Open());
  TableDescriptor descriptor = KeyedTable();
  descriptor.schema.columns.push_back({"at", {.kind = kTimestamp, .precision = 9}});
  const auto bucket = sim.Find({sim.Create("t", descriptor)});
  RowRouter router = Must(RowRouter::Make(bucket->table(), {}, MergeMode::kEngine, {}));
  const auto add = [&](int64_t id, int64_t millis) {
    return router.Add(std::array{Value::Number(id), Value::Bytes("x"), Value::Number(millis)});
  };
  Must(add(1, 0));
  EXPECT_TRUE(Failed(add(2, 250'000'000'000'000), Errc::kMalformed, "column 'at'"));
  Must(add(3, 0));
  ApplyAll(sim, bucket, router.Take());
  EXPECT_EQ(RowsOf(*bucket).size(), 2);
}

TEST(BucketWriter, TakesBackAWholeBatchWhoseLastRowIsBad) {
  SimNode sim;
  Must(sim.Open());
  const auto bucket = sim.Find({sim.Create("t", KeyedTable())});
  const TableFormat& format = bucket->table()->format;
  const std::string row = MakeRow(format, 1, "x");
  KvBatchBuilder batch(format.schema_id);
  for (size_t i = 0; i < 3 * KeyIndex::kLoadSize; ++i) batch.Add({fmt::to_string(i), row});
  batch.Add({"last", row + "more"});
  EXPECT_TRUE(Failed(bucket->writer().Put(std::move(batch).Finish({})), Errc::kMalformed, "long"));

  Must(bucket->writer().Put(MakeKvBatch(std::array{KvRecord{"0", row}})));
  Must(sim.Commit(bucket));
  EXPECT_EQ(RowsOf(*bucket).size(), 1);
  EXPECT_EQ(ChangelogOf(*bucket), (std::vector{Record{ChangeType::kInsert, row}}));
}

}  // namespace
}  // namespace freshet
