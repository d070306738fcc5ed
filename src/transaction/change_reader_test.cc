#include "transaction/change_reader.h"

#include <random>

#include "table/row_router.h"
#include "testing/matchers.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

using Start = ChangeReader::Start;
using Rows = std::map<int64_t, int64_t>;

// Each transaction writes rows to several buckets, whose amounts add up to nothing. A keyed table's
// transactions replace or delete one of a few groups of keys.
class ChangeReaderTest : public testing::TestWithParam<bool> {
 protected:
  static constexpr int64_t kGroupKeys = 6;
  static constexpr int64_t kGroups = 40;

  // Folds a reader's changes into rows, and fails at one that does not follow from those before.
  struct Copy {
    Result<bool> Apply(const ChangedRows& changes) {
      std::string space;
      for (const uint32_t row : changes.chosen) {
        const int64_t id = changes.rows.Read(RowShape::kFirstColumn, row, {}, space).number;
        const int64_t amount = changes.rows.Read(RowShape::kFirstColumn + 1, row, {}, space).number;
        const ChangeType kind = changes.KindOf(row);
        if (kind == ChangeType::kUpdateBefore || kind == ChangeType::kDelete) {
          EXPECT_THAT(rows, testing::Contains(testing::Pair(id, amount)));
          rows.erase(id);
          ++retractions;
        } else {
          EXPECT_TRUE(rows.emplace(id, amount).second) << id;
        }
      }
      // A turn of one batch gives the writers the most chances to come between two buckets.
      return false;
    }
    [[nodiscard]] int64_t Sum() const {
      return std::ranges::fold_left(rows | std::views::values, int64_t{0}, std::plus());
    }

    Rows rows;
    int retractions = 0;
  };

  ChangeReaderTest() {
    sim_.settings.segment_bytes = 4096;
    Must(sim_.Open());
    TableDescriptor table;
    table.schema.columns = {{"id", {.kind = TypeKind::kBigInt, .nullable = false}},
                            {"amount", {.kind = TypeKind::kBigInt}}};
    if (keyed()) table.schema.primary_key = {"id"};
    table.bucket_key = {"id"};
    table.bucket_count = 4;
    table.properties = {{"table.log.ttl", "1min"}, {"table.rows.keep", "true"}};
    table_ = sim_.Find({sim_.Create("t", table)})->table();
    shape_.emplace(table_->format.columns());
  }

  static bool keyed() { return GetParam(); }

  // Writers with different numbers have different keys.
  void Transact(int64_t writer, int count) {
    std::mt19937_64 random(++seed_);
    for (; count > 0; --count) {
      const int64_t group = keyed() ? static_cast<int64_t>(random() % kGroups) : ++last_group_;
      const bool remove = keyed() && random() % 4 == 0;
      const auto amount = static_cast<int64_t>(1 + random() % 1000);
      RowRouter router = Must(RowRouter::Make(table_, {}, MergeMode::kEngine, {}));
      for (int64_t i = 0; i < kGroupKeys; ++i) {
        const int64_t id = (group * kGroupKeys + i) * 2 + writer;
        const int64_t value = i == 0 ? (1 - kGroupKeys) * amount : amount;
        Must(router.Add(std::array{Value::Number(id), Value::Number(value)}, remove));
        written_[writer][id] = value;
        if (remove) written_[writer].erase(id);
      }
      const auto transaction = Must(sim_.node->transactions().Begin());
      for (const Part& part : router.Take()) Must(transaction->Add(part));
      Must(sim_.node->transactions().Commit(*transaction));
    }
  }

  Rows Written() {
    Rows all = written_[0];
    all.insert_range(written_[1]);
    return all;
  }

  void ExpireLogs() {
    for (int step = 0; step < 4; ++step) {
      sim_.clock.Advance(std::chrono::hours(1));
      Must(sim_.node->rowset_builder().Run());
      Must(sim_.node->snapshots().Refresh());
      Must(sim_.node->Checkpoint());
      sim_.node->Maintain();
    }
    ASSERT_GT(Must(sim_.Find({table_->info->id})->Bounds()).begin, Offset{});
  }

  ChangeReader Open(ChangeReader::Request request) {
    Node& node = *sim_.node;
    return {node.catalog(),   node.tables(), node.transactions(),
            table_->info->id, *shape_,       std::move(request)};
  }

  static bool Step(ChangeReader& reader, Copy& copy) {
    return Must(reader.Read({}, {}, std::bind_front(&Copy::Apply, &copy)));
  }

  static void ReadRound(ChangeReader& reader, Copy& copy) {
    while (Step(reader, copy) && !reader.at_cut()) {
    }
  }

  void FollowWriters(ChangeReader& reader, Copy& copy) {
    std::atomic<int> writing = 2;
    const auto write = [&](int64_t writer) { Transact(writer, 300), --writing; };
    const std::array writers{std::jthread(write, 0), std::jthread(write, 1)};
    for (bool last = false; !last && !HasFailure();) {
      last = writing == 0;
      ReadRound(reader, copy);
      EXPECT_EQ(copy.Sum(), 0);
      EXPECT_EQ(copy.rows.size() % kGroupKeys, 0);
    }
  }

  SimNode sim_;
  std::shared_ptr<const Table> table_;
  std::optional<RowShape> shape_;
  std::atomic<uint64_t> seed_ = 0;
  std::atomic<int64_t> last_group_ = 0;
  std::array<Rows, 2> written_;
};

TEST_P(ChangeReaderTest, ASnapshotAndTheChangesAfterItAreTheTableAtEachCut) {
  Transact(0, 200);
  Copy copy;
  ChangeReader reader = Open({.start = Start::kSnapshot});
  const Rows at_cut = Written();
  Step(reader, copy);
  Transact(0, 50);
  ReadRound(reader, copy);
  EXPECT_EQ(copy.rows, at_cut);
  EXPECT_EQ(copy.retractions, 0);
  FollowWriters(reader, copy);
  EXPECT_EQ(copy.rows, Written());
  EXPECT_FALSE(Step(reader, copy));
}

TEST_P(ChangeReaderTest, RowsetsStandForTheHistoryThatHasExpired) {
  Transact(0, 300);
  ExpireLogs();
  Transact(0, 50);
  Copy copy;
  ChangeReader reader = Open({});
  FollowWriters(reader, copy);
  EXPECT_EQ(copy.rows, Written());
}

TEST_P(ChangeReaderTest, AnotherReaderGoesOnFromAnyPosition) {
  Copy copy;
  ChangeReader::Positions positions;
  for (int turn = 0; turn < 100; ++turn) {
    Transact(0, 2);
    ChangeReader reader = Open({.from = positions});
    for (int steps = turn % 7; steps > 0; --steps) Step(reader, copy);
    positions = reader.positions();
  }
  ChangeReader last = Open({.from = positions});
  ReadRound(last, copy);
  EXPECT_EQ(copy.rows, Written());
}

TEST_P(ChangeReaderTest, ChangesThatExpireUnreadAreAnError) {
  Transact(0, 10);
  ChangeReader reader = Open({.start = keyed() ? Start::kHistory : Start::kLogOnly});
  Must(reader.SkipToEnd());
  Transact(0, 300);
  ExpireLogs();
  EXPECT_TRUE(Failed(reader.Read({}, {}, [](const ChangedRows&) { return true; }),
                     Errc::kOffsetOutOfRange, "have expired unread"));
}

INSTANTIATE_TEST_SUITE_P(Keyed, ChangeReaderTest, testing::Bool());

}  // namespace
}  // namespace freshet
