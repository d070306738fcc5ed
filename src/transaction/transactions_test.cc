#include <random>

#include "table/row_router.h"
#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/sim_node.h"
#include "transaction/merge_check.h"

namespace freshet {
namespace {

// A key with an amount, or with none for its delete.
using Amounts = std::vector<std::pair<int64_t, std::optional<int64_t>>>;

// One bucket of sums that must stay below 100.
class Sums : public testing::Test {
 protected:
  Sums() {
    Must(sim_.Open());
    TableDescriptor table;
    table.schema.columns = {{"id", {.kind = TypeKind::kBigInt, .nullable = false}},
                            {"total", {.kind = TypeKind::kDecimal, .precision = 2}}};
    table.schema.columns.back().aggregate = {.function = "sum"};
    table.schema.primary_key = {"id"};
    table.bucket_count = 1;
    table.properties = {{"table.merge-engine", "aggregation"}, {"table.delete.behavior", "allow"}};
    bucket_ = sim_.Find({sim_.Create("t", table)});
  }

  // A part for each.
  std::vector<Part> PartsOf(const Amounts& amounts) {
    RowRouter router = Must(RowRouter::Make(bucket_->table(), {}, MergeMode::kEngine, {}));
    std::vector<Part> parts;
    for (const auto& [key, amount] : amounts) {
      Must(router.Add(std::array{Value::Number(key), Value::Number(amount.value_or(0))}, !amount));
      parts.append_range(router.Take());
    }
    return parts;
  }

  Status Commit(const Amounts& amounts) {
    const auto transaction = Must(sim_.node->transactions().Begin());
    for (const Part& part : PartsOf(amounts)) Must(transaction->Add(part));
    return sim_.node->transactions().Commit(*transaction);
  }

  Status CheckWithin(uint64_t bytes, const Amounts& amounts) {
    MergeCheck check(sim_.node->storage(), bytes);
    for (const Part& part : PartsOf(amounts))
      TRY(check.Add(*bucket_, TRY(WriteBatch::Open(*bucket_->table(), part.batch)), {}));
    return {};
  }

  SimNode sim_;
  std::shared_ptr<Bucket> bucket_;
};

TEST_F(Sums, ATransactionIsRefusedWholeJustIfOneWouldOverflow) {
  std::map<int64_t, int64_t> model;
  int refusals = 0;
  // Each turn goes on from the rows of the one before.
  for (uint64_t turn = 0; turn < 300; ++turn) {
    std::mt19937 random(turn);
    const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
    Amounts amounts(1 + below(5));
    auto next = model;
    bool fits = true;
    for (auto& [key, amount] : amounts) {
      key = below(6);
      if (below(8) > 0) amount = below(161) - 80;
      next[key] = amount ? next[key] + *amount : 0;
      fits = fits && std::abs(next[key]) < 100;
    }
    // With room for one key, the bound may refuse more, but never less.
    if (!fits) ASSERT_FALSE(CheckWithin(300, amounts)) << turn;
    const Offset end = Must(bucket_->Bounds()).end;
    const Status committed = Commit(amounts);
    if (fits) {
      ASSERT_TRUE(committed) << turn;
      model = next;
    } else {
      ASSERT_TRUE(Failed(committed, Errc::kMalformed, "column 'total': the sum does not fit"));
      ASSERT_EQ(Must(bucket_->Bounds()).end, end) << turn;
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 30);
  EXPECT_LT(refusals, 270);
}

TEST_F(Sums, KeysBeyondTheMemoryPassWhileTheyAreFarFromTheLimit) {
  Amounts amounts;
  for (int64_t key = 0; key < 1000; ++key) amounts.emplace_back(key, 2);
  // The stored value of a key counts once, however often the key comes.
  Must(Commit({{999, 40}}));
  amounts.append_range(Amounts(20, {999, 1}));
  EXPECT_TRUE(CheckWithin(8000, amounts));
  amounts.emplace_back(999, 38);
  EXPECT_TRUE(Failed(CheckWithin(8000, amounts), Errc::kTooLarge, "split it"));
}

TEST(Transactions, OneWhosePartitionGoesBeforeItIsPreparedMakesThePartitionAgain) {
  SimNode sim;
  Must(sim.Open());
  TableDescriptor table;
  table.schema.columns = {{"day", {.kind = TypeKind::kString, .nullable = false}},
                          {"id", {.kind = TypeKind::kBigInt, .nullable = false}}};
  table.schema.primary_key = {"day", "id"};
  table.partition_key = {"day"};
  table.bucket_count = 1;
  Catalog& catalog = sim.node->catalog();
  const auto info = Must(catalog.GetTable(sim.Create("t", table)));
  RowRouter router =
      Must(RowRouter::Make(std::make_shared<Table>(info), {}, MergeMode::kEngine, {}));
  Must(router.Add(std::array{Value::Bytes("mon"), Value::Number(1)}));
  const auto transaction = Must(sim.node->transactions().Begin());
  Must(transaction->Add(router.Take().front()));

  // A commit calls this once it has found the partition. The next attempt is that of a plain write.
  const auto drop = [&] {
    Must(catalog.DropPartition(info->path, {{"day", "mon"}}, IfMissing::kFail));
    transaction->read_before = nullptr;
    return Offset{};
  };
  transaction->read_before = [&drop](const BucketId&) { return drop(); };
  ASSERT_TRUE(sim.node->transactions().Commit(*transaction));
  EXPECT_FALSE(transaction->read_before);
  EXPECT_EQ(Must(sim.Find({info->id, Must(catalog.GetPartition(info->id, "mon")).id})->CountRows()),
            1);
}

TEST(Markers, ACommitFailsUnlessTheyAreAsExpected) {
  SimNode sim;
  Must(sim.Open());
  Transactions& transactions = sim.node->transactions();
  Must(transactions.CommitMarkers({{"label", "first"}}, {{"label"}}));
  EXPECT_TRUE(Failed(transactions.CommitMarkers({{"label", "second"}}, {{"label"}}), Errc::kInUse));
  EXPECT_TRUE(
      Failed(transactions.CommitMarkers({{"label"}}, {{"label", "other"}}), Errc::kConflict));
  const auto prepared = Must(transactions.Begin());
  prepared->expected = {{"label"}};
  EXPECT_TRUE(Failed(transactions.Prepare(*prepared, Timestamp::max()), Errc::kInUse));
  EXPECT_EQ(Must(transactions.FindMarker("label")), "first");
}

TEST(Markers, OneThatIsSetAgainDuringASweepStays) {
  SimNode sim;
  Must(sim.Open());
  Transactions& transactions = sim.node->transactions();
  Must(transactions.CommitMarkers({{"label", "old", sim.clock.Now()}}));
  Must(RemoveExpiredMarkers(*Must(sim.node->buckets().FindAny(kMarkerBucket)), sim.clock.Now(), {},
                            [&](std::vector<Marker> removals, std::vector<Marker> expected) {
                              Must(transactions.CommitMarkers({{"label", "fresh"}}));
                              return transactions.CommitMarkers(std::move(removals),
                                                                std::move(expected));
                            }));
  EXPECT_EQ(Must(transactions.FindMarker("label")), "fresh");
}

}  // namespace
}  // namespace freshet
