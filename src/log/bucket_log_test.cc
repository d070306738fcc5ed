#include "log/bucket_log.h"

#include "testing/batches.h"
#include "testing/manual_clock.h"
#include "testing/matchers.h"
#include "testing/sim_disk.h"

namespace freshet {
namespace {

using namespace std::chrono_literals;

// Every batch has three rows.
class BucketLogTest : public testing::Test {
 protected:
  OffsetRange Append(WriterSequence from = {}, const Annotation* annotation = nullptr) {
    const std::vector rows(3, MakeRow(format, 1, std::string(100, 'x')));
    const std::string batch = MakeLogBatch(format, rows, from);
    clock.Advance(1s);
    const OffsetRange offsets =
        Must(log.Append(Must(BatchHeader::Parse(batch)), batch, clock.Now(), annotation));
    log.Commit(log.EndMark());
    return offsets;
  }

  std::string Checkpoint() {
    const BucketLog::Checkpoint checkpoint = Must(log.BeginCheckpoint());
    log.EndCheckpoint(checkpoint);
    return checkpoint.state;
  }

  BucketLog Reopened(std::string_view state) {
    BucketLog reopened(files, kId, kSegmentBytes);
    Must(reopened.Recover(state, log.end()));
    return reopened;
  }

  static constexpr StorageId kId{1, 0};
  static constexpr uint64_t kSegmentBytes = 200'000;
  std::vector<Field> columns = PlainTable().schema.columns;
  TableFormat format{columns, 1, {.log_format = LogFormat::kCompacted}};
  ManualClock clock;
  SimDisk disk{0};
  LogFiles files{disk, "/log", 100};
  BucketLog log{files, kId, kSegmentBytes};
};

TEST_F(BucketLogTest, FindsEveryOffsetAndTimeAcrossSegmentsAndRestarts) {
  const Timestamp start = clock.Now();
  for (int i = 0; i < 1000; ++i) Append();
  const std::string state = Checkpoint();
  for (int i = 0; i < 500; ++i) Append();
  BucketLog reopened = Reopened(state);
  for (BucketLog* each : {&log, &reopened}) {
    for (int64_t i = 0; i < 1500; ++i) {
      const OffsetRange batch{Offset{3 * i}, Offset{3 * i + 3}};
      ASSERT_EQ(Must(each->Read(batch.begin + i % 3, 1)).offsets, batch);
      ASSERT_EQ(Must(each->FindTime(start + 1s * i + 1ms)), batch.begin);
    }
    EXPECT_EQ(Must(each->Read(each->end(), 1)).size(), 0);
    EXPECT_TRUE(Failed(each->Read(each->end() + 1, 1), Errc::kOffsetOutOfRange));
  }
}

TEST_F(BucketLogTest, FindsEveryTimeThoughTheTimesInItsIndexAreDamaged) {
  const Timestamp start = clock.Now();
  for (int i = 0; i < 100; ++i) Append();
  Checkpoint();
  const auto index = Must(files.Open({kId, Offset{}, FileKind::kIndex}));
  for (const uint64_t point : {3, 7})
    Must(index->Write(point * sizeof(SegmentPoint) + 8, {std::string(8, '\0')}));
  for (int64_t i = 0; i < 100; ++i)
    ASSERT_EQ(Must(log.FindTime(start + 1s * i + 1ms)), Offset{3 * i});
  for (const uint64_t point : {0, 1, 2})
    Must(index->Write(point * sizeof(SegmentPoint) + 8, {std::string(8, '\0')}));
  for (int64_t i = 0; i < 100; ++i)
    ASSERT_EQ(Must(log.FindTime(start + 1s * i + 1ms)), Offset{3 * i});
}

TEST_F(BucketLogTest, KeepsTimeInOrderWhenTheClockStepsBack) {
  Append();
  const Timestamp first = clock.Now();
  clock.Advance(-1h);
  Append();
  EXPECT_EQ(Must(log.FindTime(first)), Offset{0});
}

TEST_F(BucketLogTest, KeepsEpochsAndAnnotations) {
  const Annotation annotation{.transaction = 9, .part = 2, .superseded = {Offset{1}}, .keys = "k"};
  Append();
  log.SetLeaderEpoch(4);
  Append({}, &annotation);
  for (const std::string& state : {std::string(), Checkpoint()}) {
    BucketLog reopened = Reopened(state);
    EXPECT_THAT(reopened.lineage().runs,
                testing::ElementsAre(testing::FieldsAre(0, Offset{3}),
                                     testing::FieldsAre(4, reopened.end())));
    std::vector<Annotation> found;
    Must(reopened.Replay(Offset{3}, 1, [&](const auto&, auto, const Annotation& one) {
      found.push_back(one);
      return Status{};
    }));
    EXPECT_EQ(found, std::vector{annotation});
  }
}

TEST_F(BucketLogTest, RemembersAWritersLastFiveBatches) {
  for (int32_t sequence = 0; sequence < 4; ++sequence) Append({7, sequence});
  const std::string state = Checkpoint();
  for (int32_t sequence = 4; sequence < 6; ++sequence) Append({7, sequence});
  const BucketLog reopened = Reopened(state);
  const WriterStates& writers = reopened.writers();
  EXPECT_EQ(Must(writers.Check({7, 1})), (OffsetRange{Offset{3}, Offset{6}}));
  EXPECT_EQ(Must(writers.Check({7, 6})), std::nullopt);
  EXPECT_TRUE(Failed(writers.Check({7, 0}), Errc::kOutOfOrderSequence));
  EXPECT_TRUE(Failed(writers.Check({7, 7}), Errc::kOutOfOrderSequence));
}

TEST_F(BucketLogTest, TrimsATornTailButNeverSyncedRows) {
  Append();
  Append();
  const auto file = Must(files.Open({kId}));
  Must(file->Truncate(Must(file->Size()) - 1));

  EXPECT_TRUE(Failed(BucketLog(files, kId, kSegmentBytes).Recover("", Offset{6}), Errc::kDamaged,
                     "synced up to offset 6"));
  BucketLog trimmed(files, kId, kSegmentBytes);
  Must(trimmed.Recover("", Offset{3}));
  EXPECT_EQ(trimmed.end(), Offset{3});
}

TEST_F(BucketLogTest, ServesTheRowsBeforeDamageAndThenReportsIt) {
  Append();
  Append();
  const std::string state = Checkpoint();
  const auto file = Must(files.Open({kId}));
  Must(file->Write(Must(file->Size()) - 1, {"!"}));

  BucketLog reopened = Reopened(state);
  EXPECT_EQ(Must(reopened.Read(Offset{0}, 1 << 20)).offsets.end, Offset{3});
  EXPECT_TRUE(Failed(reopened.Read(Offset{3}, 1 << 20), Errc::kDamaged, "offset 3"));
}

}  // namespace
}  // namespace freshet
