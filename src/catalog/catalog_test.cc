#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

class CatalogTest : public testing::Test {
 protected:
  CatalogTest() { Must(sim.Open()); }

  Catalog& catalog() { return sim.node->catalog(); }

  SimNode sim;
  TablePath path = {"fluss", "t"};
};

TEST_F(CatalogTest, KeepsEveryTypeThroughAPowerCut) {
  TableDescriptor table;
  table.schema.columns = ColumnsOfEveryType();
  table.comment = "all of them";
  sim.Create("t", Must(ParseTableDescriptor(ToJson(table))));
  const std::string before = ToJson(Must(catalog().GetTable(path))->descriptor);
  sim.Reboot();
  EXPECT_EQ(ToJson(Must(catalog().GetTable(path))->descriptor), before);
}

TEST_F(CatalogTest, NeverGivesANumberTwice) {
  const TableId first = sim.Create("t", KeyedTable());
  const int64_t writer = Must(catalog().NewWriterId());
  EXPECT_EQ(Must(catalog().ReserveAutoIncrement(first, 10)), 1);
  sim.Reboot();
  EXPECT_GT(Must(catalog().NewWriterId()), writer);
  EXPECT_EQ(Must(catalog().ReserveAutoIncrement(first, 10)), 11);

  Must(catalog().DropTable(path, IfMissing::kFail));
  sim.Reboot();
  EXPECT_GT(sim.Create("t", KeyedTable()), first);
}

TEST_F(CatalogTest, RefusesChangesOnAFullDiskAndRecoversByItself) {
  sim.disk.SetFreeBytes(10);
  EXPECT_TRUE(Failed(catalog().CreateTable(path, PlainTable(), IfExists::kFail), Errc::kDiskFull));
  EXPECT_TRUE(Failed(catalog().CreateTable(path, PlainTable(), IfExists::kFail), Errc::kDiskFull));
  EXPECT_THAT(Must(catalog().ListTables("fluss")), testing::IsEmpty());

  sim.disk.SetFreeBytes(1 << 30);
  sim.Create("later", PlainTable());
  sim.Reboot();
  EXPECT_THAT(Must(catalog().ListTables("fluss")), testing::ElementsAre("later"));
}

TEST_F(CatalogTest, DropsPartitionsWithTheirDatabase) {
  Must(catalog().CreateDatabase("shop", {}, IfExists::kFail));
  path.database = "shop";
  Must(catalog().CreateTable(path, Partitioned(PlainTable()), IfExists::kFail));
  Must(catalog().CreatePartition(path, {{"day", "monday"}}, IfExists::kFail));
  const PartitionId id = Must(catalog().GetPartition(path, "monday")).id;

  EXPECT_TRUE(Failed(catalog().DropDatabase("shop", IfMissing::kFail, IfNotEmpty::kFail),
                     Errc::kDatabaseNotEmpty));
  Must(catalog().DropDatabase("shop", IfMissing::kFail, IfNotEmpty::kCascade));
  sim.Reboot();
  EXPECT_TRUE(Failed(catalog().GetPartition(id), Errc::kPartitionMissing));
}

}  // namespace
}  // namespace freshet
