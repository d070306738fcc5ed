// Rows that were stored with earlier versions of a schema, as each of their readers gives them.

#include <fmt/ranges.h>

#include <ranges>

#include "format/row.h"
#include "lake/lake.h"
#include "sql/kept_output.h"
#include "sql/sql.h"
#include "table/log_scan.h"
#include "table/row_router.h"
#include "table/rowset_source.h"
#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The table starts as (id, a, b, c), and is changed to (c, a, renamed, id). There `renamed` is the
// old `b`, and `a` is a new column with the name of a dropped one.
class SchemaVersions : public testing::Test {
 protected:
  SchemaVersions() { Open(); }

  void Open() {
    Must(sim.Open());
    lake = Must(Lake::Open(sim.node->backend()));
    sql = Must(Sql::Open(sim.node->backend(), *lake));
  }

  void Restart() {
    sql.reset();
    lake.reset();
    sim.Reboot();
    Open();
  }

  // The rows as JSON arrays, without any blanks.
  Result<std::string> Try(const std::string& text) {
    KeptOutput output(ResultFormat::kJson);
    TRY(sql->Run(session, text, output));
    std::string rows = output.text.substr(output.text.find("\"rows\":[") + 8);
    std::erase_if(rows, [](char letter) { return letter == '\n' || letter == ' '; });
    return rows.substr(0, rows.rfind(']'));
  }
  std::string Run(const std::string& text) { return Must(Try(text)); }

  void Create(const std::string& key, const std::string& options = "'bucket.num' = '1'") {
    Run(fmt::format("CREATE TABLE t (id BIGINT, a BIGINT, b BIGINT, c BIGINT{}) WITH ({})", key,
                    options));
    Run("INSERT INTO t VALUES (1, 10, 100, 1000), (2, 20, 200, 2000)");
  }

  Status Alter(const Alteration& alteration) {
    return sim.node->catalog().AlterTable(path, alteration, IfMissing::kFail);
  }

  void ChangeColumns() {
    Must(Alter({.dropped = {"a"}}));
    Must(Alter({.renamed = {{"b", "renamed"}}}));
    Run("ALTER TABLE t ADD COLUMN a BIGINT");
    Must(Alter({.order = {"c", "a", "renamed", "id"}}));
  }

  std::shared_ptr<Bucket> bucket() {
    return sim.Find({Must(sim.node->catalog().GetTable(path))->id});
  }

  static std::string TextOf(std::span<const Value> row) {
    const auto text = [](const Value& value) {
      return value.null ? "null" : fmt::to_string(value.number);
    };
    return fmt::format("[{}]", fmt::join(row | std::views::transform(text), ","));
  }

  static constexpr auto kKey = ", PRIMARY KEY (id) NOT ENFORCED";
  static constexpr auto kOldRows = "[1000,null,100,1],[2000,null,200,2]";

  const TablePath path{"fluss", "t"};
  SimNode sim;
  std::unique_ptr<Lake> lake;
  std::unique_ptr<Sql> sql;
  SqlSession session;
};

TEST_F(SchemaVersions, TheCatalogKeepsEachWholeUntilTheTableIsDropped) {
  Create(kKey);
  ChangeColumns();
  Restart();
  const auto table = Must(sim.node->catalog().GetTable(path));
  ASSERT_EQ(table->schema_id(), 5);
  EXPECT_THAT(IdsOfColumns(table->FindSchema(1)->columns), ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(table->FindSchema(2)->columns[1].name, "b");
  EXPECT_THAT(IdsOfColumns(table->FindSchema(5)->columns), ElementsAre(3, 4, 2, 0));
  Run("DROP TABLE t");
  EXPECT_THAT(Must(sim.node->storage().shared->Scan("catalog/schema/")), testing::IsEmpty());
}

TEST_F(SchemaVersions, KeysAndPropertiesFollowARenameAndStopADrop) {
  Create(kKey, "'table.sequence.column' = 'b'");
  for (const char* name : {"id", "b"})
    EXPECT_TRUE(Failed(Alter({.dropped = {name}}), Errc::kInvalidAlteration, "cannot be dropped"));
  EXPECT_TRUE(Failed(Alter({.renamed = {{"a", "c"}}}), Errc::kInvalidAlteration, "already has"));
  EXPECT_TRUE(Failed(Alter({.order = {"id", "a", "a", "c"}}), Errc::kInvalidAlteration, "once"));
  Must(Alter({.renamed = {{"id", "k"}, {"b", "id"}}}));
  Run("INSERT INTO t VALUES (1, 11, 99, 0), (2, 21, 201, 0)");
  EXPECT_EQ(Run("SELECT k, a, id FROM t ORDER BY k"), "[1,10,100],[2,21,201]");
}

TEST_F(SchemaVersions, QueriesReadTheLogOfEachFormat) {
  for (const char* format : {"ARROW", "INDEXED", "COMPACTED"}) {
    Create("", fmt::format("'table.log.format' = '{}'", format));
    ChangeColumns();
    Run("INSERT INTO t VALUES (3000, 33, 300, 3)");
    EXPECT_EQ(Run("FROM t ORDER BY id"), fmt::format("{},[3000,33,300,3]", kOldRows)) << format;
    EXPECT_EQ(Run("SELECT count(a) FROM t"), "[1]") << format;
    Run("DROP TABLE t");
  }
}

TEST_F(SchemaVersions, QueriesReadAndPruneRowsetsBeforeAndAfterTheirCompaction) {
  for (const char* key : {"", kKey}) {
    Create(key);
    Run("ADMIN COMPACT TABLE t");
    ChangeColumns();
    Run("INSERT INTO t VALUES (3000, 33, 300, 3)");
    for (const char* compaction : {"due", "base"}) {
      SCOPED_TRACE(fmt::format("{} {}", key, compaction));
      Run(fmt::format("ADMIN COMPACT TABLE t WHERE TYPE = '{}'", compaction));
      Restart();
      EXPECT_EQ(Run("FROM t ORDER BY id"), fmt::format("{},[3000,33,300,3]", kOldRows));
      EXPECT_EQ(Run("SELECT id FROM t WHERE c = 2000 AND renamed = 200"), "[2]");
      EXPECT_EQ(Run("SELECT count(*) FROM t WHERE a IS NULL"), "[2]");
      EXPECT_EQ(Run("SELECT count(*) FROM t WHERE a = 10"), "[0]");
    }
    EXPECT_THAT(sim.node->rowsets().Of(bucket()->id().storage())->Live().at(0).meta.columns,
                ElementsAre(RowShape::kOffsetId, RowShape::kDeleteSignId, 3, 4, 2, 0));
    Run("DROP TABLE t");
  }
}

TEST_F(SchemaVersions, NestedColumnsMoveWhole) {
  Run("CREATE TABLE t (id BIGINT, m MAP<STRING, INT>, r ROW<x INT, y ARRAY<INT>>, s STRING)");
  for (const char* then : {"ADMIN COMPACT TABLE t", "SELECT 1"}) {
    Run("INSERT INTO t VALUES (1, MAP {'k': 2}, {x: 3, y: [4, 5]}, 'six')");
    Run(then);
  }
  Must(Alter({.dropped = {"m"}, .order = {"s", "r", "id"}}));
  for (int compactions = 0; compactions < 2; ++compactions) {
    EXPECT_EQ(Run("SELECT s, r.x, r.y[2], count(id) FROM t GROUP BY ALL"), R"(["six",3,5,2])");
    Run("ADMIN COMPACT TABLE t");
  }
}

TEST_F(SchemaVersions, ALookupIsDecodedIntoTheCurrentColumns) {
  Create(kKey);
  ChangeColumns();
  Restart();
  const std::string key = RowsOf(*bucket()).begin()->first;
  std::vector<Value> row(4, Value::Number(-1));
  const std::shared_ptr<const Table> table = bucket()->table();
  Must(bucket()->Lookup(std::array<std::string_view, 1>{key}, [&](std::string_view value) {
    return table->Decode(SchemaOfValue(value), RowOfValue(value), row);
  }));
  EXPECT_EQ(TextOf(row), "[1000,null,100,1]");
  Run("INSERT INTO t (id, c) VALUES (1, 7)");
  EXPECT_EQ(Run("FROM t WHERE id = 1"), "[7,null,100,1]");
}

TEST_F(SchemaVersions, APreparedPartialWriteKeepsToItsColumns) {
  Create(kKey);
  RowRouter router = Must(RowRouter::Make(bucket()->table(), {0, 1, 2}, MergeMode::kEngine, {}));
  Must(router.Add(std::array{Value::Number(1), Value::Number(11), Value::Number(101), Value{}}));
  auto transaction = Must(sim.node->transactions().Begin());
  Must(transaction->Add(router.Take().at(0)));
  Must(sim.node->transactions().Prepare(*transaction, sim.clock.Now() + std::chrono::hours(1)));
  const int64_t id = std::exchange(transaction, nullptr)->id();
  ChangeColumns();
  Run("UPDATE t SET a = 5 WHERE id = 1");
  Must(sim.node->transactions().Commit(*Must(sim.node->transactions().Resume(id))));
  EXPECT_EQ(Run("FROM t WHERE id = 1"), "[1000,5,101,1]");
}

TEST_F(SchemaVersions, AProjectedFetchHasTheCurrentColumns) {
  Create("");
  ChangeColumns();
  Run("INSERT INTO t VALUES (3000, 33, 300, 3)");
  const auto table = bucket()->table();
  Projection projection = Must(Projection::Make(table->format, std::array{0, 1, 2, 3}));
  const ScanResult scan =
      Must(ScanLog(*bucket(), Offset{}, {.projection = &projection, .max_bytes = 1 << 20}));
  std::vector<std::string> rows;
  for (auto [header, bytes] : Must(SplitBatches(scan.built))) {
    // A client reads a projected batch with the columns that it has asked for.
    std::string batch(bytes);
    header.schema_id = table->format.schema_id;
    header.Seal(batch);
    for (const Record& record : RecordsOf(table->format, batch)) {
      std::vector<Value> row(4);
      Must(table->Decode(header.schema_id, record.row, row));
      rows.push_back(TextOf(row));
    }
  }
  EXPECT_THAT(rows, ElementsAre("[1000,null,100,1]", "[2000,null,200,2]", "[3000,33,300,3]"));
}

TEST_F(SchemaVersions, AFilterUsesTheStatisticsOfItsOwnColumn) {
  TableDescriptor descriptor = PlainTable();
  sim.Create("t", descriptor);
  const std::string row = MakeRow(bucket()->table()->format, 1, "x");
  Must(bucket()->writer().Append(
      WithStatistics(MakeLogBatch(bucket()->table()->format, {&row, 1}), 1, 1)));
  Must(sim.Commit(bucket()));
  Run("ALTER TABLE t ADD COLUMN n BIGINT");
  Must(Alter({.order = {"n", "payload", "id"}}));
  const auto table = bucket()->table();
  const auto is_skipped = [&](const Predicate& filter) {
    const ScanOptions options{
        .filter = &filter, .filter_columns = table->format.columns(), .max_bytes = 1 << 20};
    return Must(ScanLog(*bucket(), Offset{}, options)).size() == 0;
  };
  EXPECT_FALSE(is_skipped({Predicate::Function::kIsNull, 0}));
  EXPECT_FALSE(is_skipped({Predicate::Function::kEqual, 2, {Value::Number(1)}}));
  EXPECT_TRUE(is_skipped({Predicate::Function::kEqual, 2, {Value::Number(2)}}));
}

TEST_F(SchemaVersions, ClonesAndRowsetsFromKeysHaveTheCurrentColumns) {
  Create(kKey);
  Run("ADMIN COMPACT TABLE t");
  const auto before = bucket()->table();
  ChangeColumns();
  const StorageId id = bucket()->id().storage();
  const auto adopt = [&](const Rowset& rowset) {
    Must(sim.node->rowset_builder().Adopt(*bucket(), rowset, true));
    EXPECT_EQ(Run("FROM t ORDER BY id"), kOldRows);
  };
  Rowset clone = Must(sim.node->rowsets().New(id));
  Must(WriteFromRowset(*bucket()->table(), sim.node->rowsets().Of(id)->Live().at(0), Offset{},
                       1 << 20, clone));
  adopt(clone);
  Rowset from_keys = Must(sim.node->rowsets().New(id));
  Must(WriteFromIndex(*bucket()->table(), *Must(bucket()->Capture()), 1 << 20, from_keys));
  adopt(from_keys);

  // A node that has not heard of a column yet would leave it out of its copy.
  Rowset early = Must(sim.node->rowsets().New(id));
  EXPECT_TRUE(Failed(WriteFromRowset(*before, clone, Offset{}, 1 << 20, early), Errc::kBusy));
}

TEST_F(SchemaVersions, ARollupFollowsARenamedColumn) {
  Create("");
  Run("CREATE MATERIALIZED VIEW v AS SELECT c, sum(b) AS total FROM t WHERE b > 100 GROUP BY c");
  Run("ADMIN COMPACT TABLE t");
  ChangeColumns();
  Run("ALTER TABLE t ADD COLUMN b BIGINT");
  Run("INSERT INTO t VALUES (2000, 33, 300, 3, 101)");
  Run("ADMIN COMPACT TABLE t WHERE TYPE = 'due'");
  Restart();
  const std::string query = "SELECT c, sum({0}) FROM t WHERE {0} > 100 GROUP BY c";
  const auto of = [&](const char* column) { return fmt::format(fmt::runtime(query), column); };
  EXPECT_THAT(Run("EXPLAIN " + of("renamed")), HasSubstr("rollup"));
  EXPECT_EQ(Run(of("renamed")), "[2000,500]");
  EXPECT_EQ(Run(of("b")), "[2000,101]");
  EXPECT_EQ(Run("SELECT c, total FROM v"), "[2000,500]");
}

TEST_F(SchemaVersions, ARollupOfADroppedColumnNeverAnswersForItsName) {
  Create("");
  Run("CREATE MATERIALIZED VIEW v AS SELECT sum(a) FROM t");
  Run("ADMIN COMPACT TABLE t");
  ChangeColumns();
  Run("INSERT INTO t VALUES (3000, 33, 300, 3)");
  EXPECT_EQ(Run("SELECT sum(a) FROM t"), "[33]");
  EXPECT_TRUE(Failed(Try("FROM v"), Errc::kMalformed, "\"a\""));
  Run("ADMIN COMPACT TABLE t");
  EXPECT_THAT(Run("SHOW ROLLUPS"), HasSubstr("FAILED"));
}

}  // namespace
}  // namespace freshet
