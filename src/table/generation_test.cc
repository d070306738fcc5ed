#include "table/key_locator.h"
#include "table/row_router.h"
#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

using testing::ElementsAre;

class Generations : public testing::Test {
 protected:
  static constexpr int64_t kRows = 60;

  Generations() { Must(sim.Open()); }

  Catalog& catalog() { return sim.node->catalog(); }
  std::shared_ptr<const TableInfo> info() { return Must(catalog().GetTable(table)); }
  PartitionId IdOf(const std::string& day) { return Must(catalog().GetPartition(table, day)).id; }

  // Routes the keys from 0 to kRows, in each of the days if the table is partitioned.
  std::unique_ptr<Transaction> Stage(const std::vector<std::string>& days = {""}) {
    RowRouter router =
        Must(RowRouter::Make(std::make_shared<Table>(info()), {}, MergeMode::kEngine, {}));
    for (int64_t id = 0; id < kRows; ++id) {
      for (const std::string& day : days) {
        const std::array row{Value::Number(id), Value::Bytes("x"), Value::Bytes(day)};
        Must(router.Add(std::span(row).first(info()->descriptor.schema.columns.size())));
      }
    }
    auto transaction = Must(sim.node->transactions().Begin());
    for (const Part& part : router.Take()) Must(transaction->Add(part));
    return transaction;
  }
  Status Commit(Transaction& transaction) { return sim.node->transactions().Commit(transaction); }

  // Checks that each bucket has keys, and that a lookup would look for each of them there.
  int64_t CountPlacedKeys(std::optional<PartitionId> partition, size_t bucket_count) {
    const std::vector<BucketId> buckets = Must(catalog().GetOwner(table, partition)).Buckets();
    EXPECT_EQ(buckets.size(), bucket_count);
    KeyLocator locator = Must(KeyLocator::ForKeys(info()));
    int64_t count = 0;
    for (const BucketId& id : buckets) {
      const auto rows = RowsOf(*sim.Find({table, partition, id.index}));
      EXPECT_FALSE(rows.empty());
      EXPECT_TRUE(Must(locator.AllBelong(rows | std::views::keys, id)));
      count += std::ssize(rows);
    }
    return count;
  }

  SimNode sim;
  TableId table{};
};

TEST_F(Generations, ASwapReplacesATablesBucketsAndRemovesTheirFiles) {
  table = sim.Create("t", KeyedTable(2));
  Must(Commit(*Stage()));
  const auto before = info();
  Must(catalog().SwapGeneration(table, std::nullopt, 3, before->options.lake));
  EXPECT_THAT(RowsOf(*sim.Find({table})), testing::IsEmpty());
  const std::array requests{ViewRequest{before}};
  EXPECT_EQ(Must(sim.node->transactions().ViewTables(requests)).at(0).buckets.size(), 3);

  Must(Commit(*Stage()));
  sim.Reboot();
  EXPECT_EQ(CountPlacedKeys(std::nullopt, 3), kRows);
  sim.node->Maintain();
  EXPECT_THAT(Must(sim.disk.List("/srv/data/log")),
              ElementsAre("0", fmt::to_string(sim.Find({table})->id().storage().owner)));
  EXPECT_NE(sim.Find({table})->id().storage().owner, std::to_underlying(table));
}

TEST_F(Generations, EachPartitionHasItsOwnBucketCountAndHash) {
  table = sim.Create("t", Partitioned(KeyedTable(2)));
  Must(Commit(*Stage({"mon", "tue"})));
  ASSERT_NE(info()->options.lake, LakeFormat::kIceberg);
  Must(catalog().SwapGeneration(table, IdOf("tue"), 5, LakeFormat::kIceberg));
  Must(Commit(*Stage({"tue", "wed"})));
  sim.Reboot();
  EXPECT_EQ(CountPlacedKeys(IdOf("mon"), 2), kRows);
  EXPECT_EQ(CountPlacedKeys(IdOf("tue"), 5), kRows);
  EXPECT_EQ(CountPlacedKeys(IdOf("wed"), 2), kRows);

  // Iceberg's specification gives 2017239379 as the hash of the BIGINT 34.
  std::string key;
  Must(Must(KeyCodec::ForStoredKey(info()->descriptor, info()->options))
           .Encode(std::array{Value::Number(34), Value{}, Value{}}, key));
  EXPECT_NE(RowOf(*sim.Find({table, IdOf("tue"), 2017239379 % 5}), key), "");

  Must(catalog().DropPartition(info()->path, {{"day", "tue"}}, IfMissing::kFail));
  Must(Commit(*Stage({"tue"})));
  EXPECT_EQ(CountPlacedKeys(IdOf("tue"), 2), kRows);
}

TEST_F(Generations, PartsThatWereRoutedForAnotherAreRefusedWhole) {
  table = sim.Create("t", Partitioned(KeyedTable(1)));
  auto two_phase = Stage({"mon", "tue"});
  Must(sim.node->transactions().Prepare(*two_phase, sim.clock.Now() + std::chrono::hours(1)));
  const int64_t id = std::exchange(two_phase, nullptr)->id();
  const auto open = Stage({"mon", "tue"});
  Must(catalog().SwapGeneration(table, IdOf("tue"), 1, info()->options.lake));

  EXPECT_TRUE(Failed(Commit(*open), Errc::kConflict, "replaced"));
  EXPECT_TRUE(Failed(Commit(*Must(sim.node->transactions().Resume(id))), Errc::kConflict));
  for (const char* day : {"mon", "tue"})
    EXPECT_THAT(RowsOf(*sim.Find({table, IdOf(day)})), testing::IsEmpty());
}

TEST_F(Generations, APrepareRefusesASwapThatCameAfterTheBucketsWereFound) {
  table = sim.Create("t", KeyedTable(1));
  Must(Commit(*Stage()));
  const auto transaction = Stage();
  // A commit calls this between finding the buckets and preparing them.
  transaction->read_before = [&](const BucketId&) {
    Must(catalog().SwapGeneration(table, std::nullopt, 1, info()->options.lake));
    return Offset{kRows};
  };
  EXPECT_TRUE(Failed(Commit(*transaction), Errc::kConflict, "replaced"));
}

TEST_F(Generations, ASwapIsChecked) {
  table = sim.Create("t", Partitioned(PlainTable()));
  Must(Commit(*Stage({"mon"})));
  EXPECT_TRUE(Failed(catalog().SwapGeneration(table, std::nullopt, 1, {}), Errc::kMalformed));
  EXPECT_TRUE(Failed(catalog().SwapGeneration(table, IdOf("mon"), 0, {}), Errc::kTooManyBuckets));
  Must(catalog().SwapGeneration(table, IdOf("mon"), 1, {}));
  EXPECT_TRUE(Failed(catalog().AlterTable(info()->path, {{{kTieringProperty, "true"}}}, {}),
                     Errc::kInvalidAlteration, "tiered"));
}

}  // namespace
}  // namespace freshet
