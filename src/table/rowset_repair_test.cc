// Damage in rowsets and logs, on a node whose background work is done step by step.

#include "table/log_scan.h"
#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

class RowsetRepair : public testing::Test {
 protected:
  RowsetRepair() {
    Must(sim.Open());
    TableDescriptor table = PlainTable();
    table.properties = {{kKeepRowsProperty, "true"},
                        {"table.log.ttl", "1min"},
                        {kHistoryProperty, "1h"},
                        {"table.log.arrow.compression.type", "none"}};
    id = {sim.Create("t", table)};
  }

  void Append(Compaction then = Compaction::kIfDue) {
    const auto bucket = sim.Find(id);
    const TableFormat& format = bucket->table()->format;
    Must(bucket->writer().Append(
        MakeLogBatch(format, std::vector(2, MakeRow(format, 1, "payload")))));
    Must(sim.Commit(bucket));
    Must(sim.node->rowset_builder().Compact(*bucket, then));
  }

  // The clock stands still, so the stale rowsets stay.
  void ExpireLog() {
    Must(sim.node->Checkpoint());
    const auto bucket = sim.Find(id);
    for (int round = 0; round < 2; ++round) {
      bucket->upkeep().Expire(sim.clock.Now() + 10min, Offset{INT64_MAX});
      Must(sim.node->Checkpoint());
    }
    ASSERT_EQ(Must(bucket->Bounds()).begin, Must(bucket->Bounds()).end);
  }

  void Flip(const std::string& path, uint64_t position = 10) {
    const auto file = Must(sim.disk.Open(path, OpenMode::kExisting));
    std::string byte(1, '\0');
    Must(file->Read(position, byte));
    byte[0] = static_cast<char>(byte[0] ^ 1);
    Must(file->Write(position, {byte}));
    Must(file->Sync());
  }

  std::vector<Rowset> Live() { return sim.node->rowsets().Of(id.storage())->Live(); }

  Rowset Damage(size_t live) {
    Rowset rowset = Live().at(live);
    Flip(rowset.files->rows_path());
    EXPECT_FALSE(rowset.Verify());
    return rowset;
  }

  // Where each live rowset ends, once it has been verified.
  std::vector<int64_t> Ends() {
    std::vector<int64_t> ends;
    for (const Rowset& rowset : Live()) {
      Must(rowset.Verify());
      ends.push_back(std::to_underlying(rowset.meta.version.end));
    }
    return ends;
  }

  Status Repair() { return sim.node->rowset_builder().Repair(*sim.Find(id)); }
  size_t Damaged() { return sim.node->rowsets().disk().Damaged().size(); }

  SimNode sim;
  BucketId id;
};

TEST_F(RowsetRepair, TakesTheRowsFromTheStaleInputsOfACompaction) {
  Append();
  Append();
  Append(Compaction::kBase);
  ExpireLog();
  ASSERT_THAT(Ends(), ElementsAre(6));
  Damage(0);
  Must(Repair());
  EXPECT_THAT(Ends(), ElementsAre(2, 4, 6));
  EXPECT_EQ(Damaged(), 0);
}

TEST_F(RowsetRepair, TakesFromTheLogWhatADamagedInputLacks) {
  Append();
  ExpireLog();
  Append();
  const std::string input = Live().at(1).files->rows_path();
  Append(Compaction::kBase);
  Flip(input);
  Damage(0);
  Must(Repair());
  EXPECT_THAT(Ends(), ElementsAre(2, 6));
  EXPECT_EQ(sim.node->rowsets().Of(id.storage())->all().size(), 2);
}

TEST_F(RowsetRepair, DamageWithoutASourceOutlivesARestartAndHoldsUpNoLaterCompaction) {
  Append();
  ExpireLog();
  const std::string path = Damage(0).files->rows_path();
  EXPECT_TRUE(Failed(Repair(), Errc::kDamaged, "put the file back from a backup"));
  sim.Reboot();
  EXPECT_EQ(Damaged(), 1);

  const auto bucket = sim.Find(id);
  const TableFormat& format = bucket->table()->format;
  for (int step = 0; step < 12; ++step) {
    Must(bucket->writer().Append(
        MakeLogBatch(format, std::vector(2, MakeRow(format, 1, "payload")))));
    Must(sim.Commit(bucket));
    sim.clock.Advance(1min);
    Must(sim.node->rowset_builder().Run());
  }
  EXPECT_LT(Live().size(), 7);
  EXPECT_EQ(Damaged(), 1);

  Flip(path);
  Must(Repair());
  EXPECT_EQ(Ends().back(), 26);
  EXPECT_EQ(Damaged(), 0);
  EXPECT_FALSE(Live().front().meta.damaged);
}

TEST_F(RowsetRepair, APowerCutAtAnyStepLeavesTheRowsetRepairable) {
  Append();
  bool repaired = false;
  for (int steps = 0; !repaired; ++steps) {
    if (Live().front().Verify()) Damage(0);
    sim.disk.HaltAfter(steps);
    repaired = Repair().has_value();
    sim.Reboot();
    std::ignore = Live().front().Verify();
    Must(Repair());
    ASSERT_THAT(Ends(), ElementsAre(2)) << steps;
  }
}

TEST_F(RowsetRepair, AProjectionOfAnOldBatchIsVerified) {
  Append();
  const auto bucket = sim.Find(id);
  const LogSlice slice = Must(bucket->Read(Offset{}, 1 << 20));
  Flip(bucket->files().Path(slice.extent.file), slice.extent.end - 1);
  Projection projection = Must(Projection::Make(bucket->table()->format, std::array{0}));
  const ScanOptions options{
      .projection = &projection, .max_bytes = 1 << 20, .verify_before = sim.clock.Now() + 1ms};
  EXPECT_TRUE(Failed(ScanLog(*bucket, Offset{}, options), Errc::kDamaged, "CRC"));
  EXPECT_TRUE(Failed(LimitScan(*bucket, 1, 1 << 20), Errc::kDamaged, "CRC"));
}

}  // namespace
}  // namespace freshet
