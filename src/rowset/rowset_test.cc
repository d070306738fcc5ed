#include <nlohmann/json.hpp>

#include "rowset/checksummed_file.h"
#include "rowset/compaction_policy.h"
#include "rowset/merge.h"
#include "rowset/rowset_disk.h"
#include "rowset/version_graph.h"
#include "testing/matchers.h"
#include "testing/sim_disk.h"

namespace freshet {
namespace {

using testing::ElementsAre;

Rowset Spanning(int64_t begin, int64_t end, bool stale = false) {
  RowsetMeta meta{.id = fmt::format("{}-{}", begin, end),
                  .version = {Offset{begin}, Offset{end}},
                  .rows = end - begin,
                  .bytes = end - begin};
  if (stale) meta.stale_since = Timestamp();
  return {meta};
}

std::vector<std::string> Ids(std::span<const Rowset> rowsets) {
  return {std::from_range,
          rowsets | std::views::transform([](const Rowset& rowset) { return rowset.meta.id; })};
}

TEST(VersionGraph, APathTakesStaleRowsetsWhereALiveOneWouldPassItsVersion) {
  const VersionGraph graph =
      VersionGraph().With({Spanning(0, 2), Spanning(2, 3, true), Spanning(3, 4, true),
                           Spanning(4, 5, true), Spanning(2, 5)},
                          {});
  EXPECT_THAT(Ids(graph.Live()), ElementsAre("0-2", "2-5"));
  EXPECT_THAT(Ids(graph.Path({Offset{0}, Offset{9}})), ElementsAre("0-2", "2-5"));
  EXPECT_THAT(Ids(graph.Path({Offset{0}, Offset{4}})), ElementsAre("0-2", "2-3", "3-4"));
  EXPECT_THAT(Ids(graph.With({}, {Spanning(2, 3)}).Path({Offset{0}, Offset{4}})),
              ElementsAre("0-2"));
}

TEST(VersionGraph, ACoverHoldsAsLittleElseAsItCan) {
  const VersionGraph graph = VersionGraph().With(
      {Spanning(0, 40), Spanning(0, 10, true), Spanning(10, 20, true), Spanning(20, 40, true),
       Spanning(20, 30, true), Spanning(30, 40, true), Spanning(40, 50)},
      {});
  const auto cover = [](const VersionGraph& in, int64_t begin, int64_t end) {
    return Ids(in.Cover({Offset{begin}, Offset{end}}));
  };
  EXPECT_THAT(cover(graph, 15, 45), ElementsAre("10-20", "20-40", "40-50"));
  EXPECT_THAT(cover(graph, 20, 25), ElementsAre("20-30"));
  EXPECT_THAT(cover(graph, 0, 50), ElementsAre("0-40", "40-50"));
  EXPECT_THAT(cover(graph.With({}, {Spanning(10, 20)}), 15, 45), ElementsAre("0-40", "40-50"));
  EXPECT_THAT(cover(graph, 45, 51), ElementsAre());
}

TEST(CompactionPolicy, TinyRowsetsStayFewAndAreRewrittenOnlyAFewTimes) {
  constexpr int64_t kLoads = 10'000;
  std::vector<Rowset> live;
  int64_t rewritten = 0;
  for (int64_t load = 0; load < kLoads; ++load) {
    live.push_back(Spanning(load, load + 1));
    for (std::span<const Rowset> inputs;
         !(inputs = CompactionPolicy{.keyed = true}.Pick(live, Compaction::kIfDue)).empty();) {
      const Rowset merged = Spanning(format_as(inputs.front().meta.version.begin),
                                     format_as(inputs.back().meta.version.end));
      const auto first = live.begin() + (inputs.data() - live.data());
      live.insert(live.erase(first, first + std::ssize(inputs)), merged);
      rewritten += merged.meta.rows;
    }
    ASSERT_LT(live.size(), 25);
  }
  EXPECT_LT(rewritten, 14 * kLoads);
}

TEST(CompactionPolicy, DeadRowsBringABaseCompactionWhenManyOrOld) {
  std::vector live{Spanning(0, 100), Spanning(100, 101)};
  live[1].meta.supersedes = 1;
  EXPECT_TRUE(CompactionPolicy{.keyed = true}.Pick(live, Compaction::kIfDue).empty());
  EXPECT_EQ((CompactionPolicy{.keyed = true, .oldest_base = Timestamp(Millis(1))}
                 .Pick(live, Compaction::kIfDue)
                 .size()),
            2);
  live[1].meta.supersedes = 40;
  EXPECT_EQ(CompactionPolicy{.keyed = true}.Pick(live, Compaction::kIfDue).size(), 2);
}

class StoredRowsets : public testing::Test {
 protected:
  using Row = std::array<int64_t, 3>;  // Offset, delete sign and key.

  Rowset New(int64_t begin, int64_t end) {
    Rowset rowset = Spanning(begin, end);
    rowset.meta.rows = 0;
    rowset.files = std::make_shared<RowsetFiles>(checked, "/d/" + rowset.meta.id, ParquetFormat());
    return rowset;
  }

  Rowset Write(int64_t begin, int64_t end, const std::vector<Row>& rows,
               const std::vector<int64_t>& superseded) {
    ArrowWriter arrow(shape.layout, RowFormat::kCompacted, SIZE_MAX);
    for (const Row& row : rows)
      Must(arrow.Add(
          std::array{Value::Number(row[0]), Value::Number(row[1]), Value::Number(row[2])}));
    OffsetSet marks;
    for (const int64_t offset : superseded) marks.Add(Offset{offset});
    Rowset rowset = New(begin, end);
    RowsetWriter writer(rowset, shape, 1 << 20);
    Must(writer.Add(arrow.View(), 0, rows.size()));
    Must(writer.Finish(marks));
    return rowset;
  }

  Result<Rowset> Merge(std::span<const Rowset> inputs, bool drop_deletes) {
    Rowset output = New(format_as(inputs.front().meta.version.begin),
                        format_as(inputs.back().meta.version.end));
    RowsetWriter writer(output, shape, 1 << 20);
    TRY(MergeRowsets(inputs, {columns, std::array{RowShape::kFirstColumn}, drop_deletes}, writer));
    return output;
  }

  std::vector<Row> Read(const Rowset& rowset) {
    std::vector<Row> all;
    std::string space;
    const auto reader = Must(rowset.Read(shape));
    while (const ArrowView* rows = Must(reader->Next())) {
      for (size_t row = 0; row < rows->nodes[0].length; ++row) {
        for (auto&& [node, value] : std::views::enumerate(all.emplace_back()))
          value = rows->Read(node, row, RowFormat::kCompacted, space).number;
      }
    }
    return all;
  }

  void Overwrite(const std::string& path, uint64_t position, std::string_view bytes) {
    Must(Must(disk.Open(path, OpenMode::kExisting))->Write(position, {bytes}));
  }

  SimDisk disk;
  const Status folder = disk.CreateDirectories("/d");
  RowsetDisk checked{disk};
  const std::vector<Field> columns{{"key", {TypeKind::kBigInt}, 0}};
  const RowShape shape{columns};
  const std::vector<Rowset> three{Write(0, 3, {{2, 0, -5}, {0, 0, 10}, {1, 0, 30}}, {}),
                                  Write(3, 5, {{3, 1, 10}, {4, 0, 20}}, {0}),
                                  Write(5, 7, {{6, 0, 20}}, {4})};
};

TEST_F(StoredRowsets, ACumulativeMergeKeepsDeletesAndWhatTheySupersede) {
  const Rowset merged = Must(Merge(std::span(three).subspan(1), false));
  EXPECT_THAT(Read(merged), ElementsAre(Row{3, 1, 10}, Row{6, 0, 20}));
  EXPECT_EQ(merged.meta.supersedes, 1);
  EXPECT_THAT(Must(three[0].Mask(Must(merged.Marks())->superseded))->hidden,
              ElementsAre(false, true, false));
}

TEST_F(StoredRowsets, ABaseMergeLeavesTheLiveRowsInKeyOrder) {
  const Rowset merged = Must(Merge(three, true));
  EXPECT_THAT(Read(merged), ElementsAre(Row{2, 0, -5}, Row{6, 0, 20}, Row{1, 0, 30}));
  EXPECT_EQ(merged.meta.ranges[RowShape::kFirstColumn].bounds,
            (std::pair<int64_t, int64_t>(-5, 30)));
  EXPECT_EQ(merged.meta.deletes + merged.meta.supersedes, 0);
}

TEST_F(StoredRowsets, CountsThatTheMetadataLacksAreCompletedFromTheFiles) {
  for (const Rowset& whole : three) {
    for (const char* count : {"rows", "deletes", "supersedes", "bytes"}) {
      auto stored = nlohmann::json::parse(Encode(whole.meta));
      stored.erase(count);
      Rowset opened{Must(DecodeRowset(stored.dump())), whole.files};
      EXPECT_FALSE(opened.meta.complete());
      Must(opened.Complete());
      EXPECT_EQ(Encode(opened.meta), Encode(whole.meta));
    }
  }
}

TEST_F(StoredRowsets, NewerFormatsAreRefused) {
  EXPECT_TRUE(Failed(DecodeRowset(R"({"version": 4})"), Errc::kNewerFormat, "a rowset's metadata"));
  Overwrite(three[1].files->marks_path(), 0, "\2");
  Must(WriteChecksums(disk, three[1].files->marks_path()));
  EXPECT_TRUE(Failed(three[1].Marks(), Errc::kNewerFormat, "3-5.marks"));
}

TEST_F(StoredRowsets, ACompactionNeverCopiesDamage) {
  const std::string path = three[0].files->rows_path();
  std::string bytes(three[0].meta.bytes, '\0');
  Must(Must(disk.Open(path, OpenMode::kExisting))->Read(0, bytes));
  for (size_t i = 0; i < bytes.size(); ++i) {
    Overwrite(path, i, std::string(1, static_cast<char>(bytes[i] ^ 0x10)));
    ASSERT_TRUE(Failed(Merge(three, true), Errc::kDamaged, path)) << i;
    Overwrite(path, i, bytes.substr(i, 1));
  }
  EXPECT_TRUE(checked.IsDamaged(three[0].meta.id));
  EXPECT_FALSE(checked.IsDamaged(three[1].meta.id));
}

TEST_F(StoredRowsets, ChecksumsAreAddedOnlyToFilesWhoseRowsAreRight) {
  const std::string path = three[0].files->rows_path();
  std::string bytes(three[0].meta.bytes, '\0');
  Must(Must(disk.Open(path, OpenMode::kExisting))->Read(0, bytes));
  int refused = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    Must(disk.Remove(ChecksumPath(path)));
    Overwrite(path, i, std::string(1, static_cast<char>(bytes[i] ^ 0x10)));
    const Status added = three[0].AddChecksums(disk);
    if (const Result<Rowset> merged = Merge(three, true)) {
      ASSERT_TRUE(added) << i;
      ASSERT_THAT(Read(*merged), ElementsAre(Row{2, 0, -5}, Row{6, 0, 20}, Row{1, 0, 30})) << i;
    } else if (!added) {
      ASSERT_TRUE(Failed(added, Errc::kDamaged, path)) << i;
      ++refused;
    }
    Overwrite(path, i, bytes.substr(i, 1));
  }
  EXPECT_GT(refused, 50);
}

TEST_F(StoredRowsets, AnIntactChecksumFileIsNeverReplaced) {
  const std::string path = three[0].files->rows_path();
  // Decoding does not look at the first bytes.
  Overwrite(path, 0, "Q");
  Must(three[0].Decode(disk));
  EXPECT_TRUE(Failed(three[0].AddChecksums(disk), Errc::kDamaged, path));
}

}  // namespace
}  // namespace freshet
