#include <future>
#include <thread>

#include "format/kv_batch.h"
#include "table/receipt.h"
#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

void Upsert(Bucket& bucket, std::string_view key, std::string_view payload) {
  const std::string row = MakeRow(bucket.table()->format, 1, payload);
  Must(bucket.writer().Put(MakeKvBatch(std::array{KvRecord{key, row}})));
}

TEST(Node, ShowsNoRowBeforeItIsDurable) {
  SimNode sim;
  Must(sim.Open());
  const auto bucket = sim.Find({sim.Create("t", KeyedTable())});
  Upsert(*bucket, "k", "old");
  Must(sim.Commit(bucket));
  int wakes = 0;
  const auto watcher = std::make_shared<Watcher>([&] { ++wakes; });
  bucket->Watch(Offset{1}, watcher);

  Upsert(*bucket, "k", "new");
  EXPECT_THAT(RowOf(*bucket, "k"), testing::EndsWith("old"));
  EXPECT_EQ(Must(bucket->Bounds()).end, Offset{1});
  EXPECT_EQ(wakes, 0);

  Must(sim.Commit(bucket));
  EXPECT_THAT(RowOf(*bucket, "k"), testing::EndsWith("new"));
  EXPECT_EQ(Must(bucket->Bounds()).end, Offset{3});
  EXPECT_EQ(wakes, 1);
}

TEST(Node, AcknowledgesNoWriteWhosePartitionHasGoneMeanwhile) {
  SimNode sim;
  Must(sim.Open());
  TableDescriptor table = KeyedTable();
  table.schema.columns.push_back({"day", {.kind = TypeKind::kString, .nullable = false}});
  table.schema.primary_key.emplace_back("day");
  table.partition_key = {"day"};
  const TableId id = sim.Create("t", table);
  Catalog& catalog = sim.node->catalog();
  const TablePath path = Must(catalog.GetTable(id))->path;
  Must(catalog.CreatePartition(path, {{"day", "mon"}}, IfExists::kFail));
  const auto bucket = sim.Find({id, Must(catalog.GetPartition(path, "mon")).id});

  Receipt receipt(sim.node->storage(), sim.node->committer(), Receipt::Acks::kLeader);
  Must(receipt.Write(
      bucket, [](BucketWriter& to) { return to.Put(MakeKvBatch(std::array{KvRecord{"k", ""}})); }));
  Must(catalog.DropPartition(path, {{"day", "mon"}}, IfMissing::kFail));
  Status outcome;
  std::move(receipt).Then([&](std::span<const Status> told) { outcome = told.front(); });
  std::ignore = sim.Commit(bucket);
  EXPECT_TRUE(Failed(outcome, Errc::kPartitionMissing, "just been removed"));
}

TEST(Node, AcknowledgesNothingAfterAFailedSync) {
  SimNode sim;
  Must(sim.Open());
  const auto bucket = sim.Find({sim.Create("t", KeyedTable())});
  Upsert(*bucket, "a", "kept");
  Must(sim.Commit(bucket));
  Upsert(*bucket, "b", "in doubt");
  sim.disk.FailSyncAfter(0);
  EXPECT_TRUE(Failed(sim.Commit(bucket), Errc::kIo));

  // A second sync would succeed without storing what the first one dropped.
  EXPECT_TRUE(Failed(sim.Commit(bucket), Errc::kIo));
  EXPECT_TRUE(Failed(sim.node->CheckHealth(), Errc::kIo));
  EXPECT_THAT(RowsOf(*bucket), testing::ElementsAre(testing::Key("a")));
}

TEST(Node, ACursorKeepsItsMomentThroughWritesAndCheckpoints) {
  SimNode sim;
  Must(sim.Open());
  const auto bucket = sim.Find({sim.Create("t", KeyedTable())});
  for (const char* key : {"a", "b", "c"}) Upsert(*bucket, key, "stored");
  Must(sim.Commit(bucket));
  Must(sim.node->Checkpoint());
  Upsert(*bucket, "b", "in memory");
  Must(bucket->writer().Put(MakeKvBatch(std::array{KvRecord{"c", ""}})));
  Must(sim.Commit(bucket));
  const auto expected = RowsOf(*bucket);
  Upsert(*bucket, "d", "uncommitted");

  const auto cursor = Must(sim.node->Capture(*bucket));
  EXPECT_EQ(cursor->end(), Offset{6});
  Upsert(*bucket, "a", "later");
  Must(sim.Commit(bucket));
  Must(sim.node->Checkpoint());
  std::map<std::string, std::string> seen;
  Must(cursor->Visit([&](const KeyStore::Row& row) {
    return seen.emplace(row.key, RowOfValue(row.value)).second;
  }));
  EXPECT_EQ(seen, expected);
}

TEST(Node, RowsOutliveTheirLogAndTheKeyStoreWhereverASnapshotIsCutShort) {
  bool whole = false;
  for (int steps = 0; !whole; ++steps) {
    SCOPED_TRACE(steps);
    SimNode sim(steps);
    sim.settings.retained_snapshots = 1;
    Must(sim.Open());
    const BucketId id{sim.Create("t", KeyedTable())};
    const auto write_and_snapshot = [&](const char* key, std::optional<int> halt) {
      Upsert(*sim.Find(id), key, key);
      Must(sim.Commit(sim.Find(id)));
      Must(sim.node->Checkpoint());
      if (halt) sim.disk.HaltAfter(*halt);
      return sim.node->snapshots().Refresh().has_value();
    };
    ASSERT_TRUE(write_and_snapshot("a", std::nullopt));
    sim.clock.Advance(std::chrono::days(8));
    Must(sim.node->rowset_builder().Run());
    sim.node->Maintain();
    whole = write_and_snapshot("b", steps);
    sim.Reboot();
    sim.clock.Advance(std::chrono::days(8));
    Must(sim.node->rowset_builder().Run());
    sim.node->Maintain();
    EXPECT_GE(Must(sim.Find(id)->Bounds()).begin, Offset{whole ? 2 : 1});

    sim.node.reset();
    Must(sim.disk.Remove(sim.settings.data_dir + "/keys"));
    Must(sim.Open());
    EXPECT_THAT(RowsOf(*sim.Find(id)), testing::ElementsAre(testing::Key("a"), testing::Key("b")));
  }
}

TEST(Node, ServesWritersAndReadersDuringCheckpoints) {
  constexpr int kWrites = 300;
  SimNode sim;
  sim.settings.segment_bytes = sim.settings.checkpoint_bytes = 10'000;
  Must(sim.Open());
  const TableId table = sim.Create("t", KeyedTable(2));
  sim.node->StartBackground();

  const auto write = [&](int writer) {
    for (int i = 0; i < kWrites; ++i) {
      const auto bucket = sim.Find({table, std::nullopt, i % 2});
      const std::string key = fmt::format("{}/{}", writer, i % 20);
      Upsert(*bucket, key, std::to_string(i));
      std::promise<Status> committed;
      std::future<Status> told = committed.get_future();
      sim.node->committer().AfterCommit(
          {bucket}, [promise = std::move(committed)](const Status& status) mutable {
            promise.set_value(status);
          });
      Must(told.get());
      EXPECT_EQ(RowOf(*bucket, key), MakeRow(bucket->table()->format, 1, std::to_string(i)));
      bucket->upkeep().EvictRows({3});
      // This wakes the thread that does checkpoints.
      if (i % 10 == 0) sim.node->NoteDrop();
      if (i % 50 == 0) EXPECT_FALSE(BatchesOf(*bucket).empty());
    }
  };
  std::array writers = {std::async(std::launch::async, write, 0),
                        std::async(std::launch::async, write, 1),
                        std::async(std::launch::async, write, 2)};
  for (std::future<void>& writer : writers) writer.get();
  EXPECT_GT(sim.node->storage().counters.checkpoints, 1);

  sim.Reboot();
  for (const int32_t index : {0, 1}) {
    const auto bucket = sim.Find({table, std::nullopt, index});
    EXPECT_EQ(BatchesOf(*bucket).size(), writers.size() * kWrites / 2);
    EXPECT_EQ(RowsOf(*bucket).size(), writers.size() * 10);
  }
}

TEST(Node, EvictsAFollowersRowsBeforeThoseThatAreRead) {
  constexpr int kRows = 10'000;
  SimNode sim;
  Must(sim.Open());
  const TableId table = sim.Create("t", KeyedTable(2));
  const std::array buckets{sim.Find({table, std::nullopt, 0}), sim.Find({table, std::nullopt, 1})};
  for (const auto& bucket : buckets) {
    for (int i = 0; i < kRows; ++i) Upsert(*bucket, fmt::format("{:05}", i), "v");
    Must(sim.Commit(bucket));
  }
  Must(sim.node->checkpointer().Run());
  buckets[1]->replica().Follow(1);

  // With the keeper's margin, that leaves room for three quarters of the rows, and then for none.
  const MemoryPool& pool = sim.node->storage().rows.all;
  const int64_t held = pool.used();
  const auto most = sim.node->row_keeper().Borrow(pool.limit() - pool.limit() / 50 - held * 3 / 4);
  EXPECT_LE(pool.used() - most->bytes(), held * 3 / 4);
  const int64_t before = pool.used();
  buckets[1]->upkeep().EvictRows({kRows});
  EXPECT_LT(before - pool.used(), held * 32 / 100);
  const auto rest = sim.node->row_keeper().Borrow(held);
  EXPECT_EQ(pool.used(), most->bytes() + rest->bytes());
}

TEST(Node, LendsMemoryWithoutWaitingForABusyBucket) {
  SimNode sim;
  Must(sim.Open());
  const auto bucket = sim.Find({sim.Create("t", KeyedTable())});
  Upsert(*bucket, "k", "v");
  Must(sim.Commit(bucket));
  Must(sim.node->checkpointer().Run());
  RowKeeper& keeper = sim.node->row_keeper();
  const MemoryPool& pool = sim.node->storage().rows.all;

  // A visitor runs under the bucket's lock.
  std::future<std::unique_ptr<MemoryCharge>> lent;
  Must(
      bucket->writer().VisitLatest(std::array{std::string_view("k")}, [&](size_t, const KeyEntry*) {
        lent = std::async(std::launch::async, [&] {
          auto all = keeper.Borrow(pool.limit());
          keeper.MakeRoomAfterSmallWrite();
          return all;
        });
        EXPECT_EQ(lent.wait_for(std::chrono::minutes(1)), std::future_status::ready);
        return Status();
      }));
  const auto all = lent.get();
  EXPECT_GT(pool.used(), all->bytes());
  keeper.Trim();
  EXPECT_EQ(pool.used(), all->bytes());
}

}  // namespace
}  // namespace freshet
