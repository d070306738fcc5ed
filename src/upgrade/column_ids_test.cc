#include "upgrade/column_ids.h"

#include "base/bytes.h"
#include "catalog/catalog.h"
#include "rowset/rowset_meta.h"
#include "testing/matchers.h"
#include "testing/sim_node.h"

namespace freshet::upgrade {
namespace {

using testing::ElementsAre;

// Its first column has an id that a client chose, its second has none, and its third was added.
constexpr auto kDescriptor = R"({"version": 1, "bucket_count": 2, "partition_key": ["day"],
  "schema": {"columns": [{"name": "a", "data_type": {"type": "BIGINT"}, "id": 40},
                         {"name": "day", "data_type": {"type": "STRING"}, "id": -1},
                         {"name": "c", "data_type": {"type": "BIGINT"}, "id": 42}]}})";

std::string OldTable() {
  std::string out;
  Put<int64_t>(out, 1);
  PutSized(out, "fluss");
  PutSized(out, "t");
  Put<SchemaId>(out, 2);
  Put<int32_t>(out, 2);
  Put<int64_t>(out, 1000);
  Put<int64_t>(out, 2000);
  return out + kDescriptor;
}

std::string OldPartition(int64_t id) {
  std::string out;
  Put<int64_t>(out, id);
  Put<int64_t>(out, 1);
  Put<int32_t>(out, 2);
  PutSized(out, fmt::format("d{}", id));
  return out;
}

class OldEntries : public testing::Test {
 protected:
  // More than one commit of the migration takes.
  static constexpr int64_t kPartitions = 2000;

  static void Store(SimNode& sim) {
    Must(sim.Open());
    std::vector<MetaStore::Change> entries{
        {"catalog/table/1", OldTable()},
        {"catalog/next_id", "5000"},
        {"rollup/7", R"({"id":7,"table":1,"version":1})"},
        {"rowset/r", R"({"bucket":0,"created":0,"format":"parquet","id":"r","newest":0,"rows":1,)"
                     R"("bytes":9,"deletes":0,"supersedes":0,"offsets":[0,1],"owner":2,)"
                     R"("version":1,"width":2})"}};
    for (int64_t id = 2; id < 2 + kPartitions; ++id)
      entries.emplace_back(fmt::format("catalog/partition/{}", id), OldPartition(id));
    Must(sim.node->storage().meta->Commit(entries));
    sim.node.reset();
  }

  static Status Migrate(SimNode& sim) {
    return MigrateEntries(sim.settings, sim.disk, *sim.env, nullptr);
  }

  static void ExpectMigrated(SimNode& sim) {
    Must(sim.Open());
    const auto table = Must(sim.node->catalog().GetTable(TableId{1}));
    ASSERT_EQ(table->schema_id(), 2);
    EXPECT_THAT(IdsOfColumns(table->FindSchema(1)->columns), ElementsAre(40, 43));
    EXPECT_THAT(IdsOfColumns(table->FindSchema(2)->columns), ElementsAre(40, 43, 42));
    EXPECT_EQ(Must(sim.node->catalog().ListPartitions(*table, {})).size(), kPartitions);
    EXPECT_EQ(Must(sim.node->catalog().GetPartition(table->id, "d2")).id, PartitionId{2});

    MetaStore& meta = *sim.node->storage().meta;
    const RowsetMeta rowset = Must(DecodeRowset(Must(meta.Scan("rowset/")).at(0).second));
    EXPECT_THAT(rowset.columns, ElementsAre(RowShape::kOffsetId, RowShape::kDeleteSignId, 40, 43));
    EXPECT_FALSE(rowset.checksummed);
    EXPECT_EQ(Must(meta.Scan("rollup/")).at(0).second,
              R"({"id":7,"schema":2,"table":1,"version":2})");
  }
};

TEST_F(OldEntries, GetTheIdsThatTheReleaseUsed) {
  SimNode sim;
  Store(sim);
  Must(Migrate(sim));
  ExpectMigrated(sim);
}

TEST_F(OldEntries, AreMigratedThroughAPowerCutAtAnyStep) {
  for (int steps = 0;; steps += 3) {
    SCOPED_TRACE(steps);
    SimNode sim(steps);
    Store(sim);
    sim.disk.HaltAfter(steps);
    const bool finished = Migrate(sim).has_value();
    sim.disk.CutPower();
    Must(Migrate(sim));
    ExpectMigrated(sim);
    if (finished) break;
  }
}

}  // namespace
}  // namespace freshet::upgrade
