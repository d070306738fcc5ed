#include <atomic>
#include <map>
#include <thread>

#include "fixture.h"

namespace fluss::test {
namespace {

using testing::UnorderedElementsAre;

class PartitionTest : public ClientTest {
 protected:
  void CreateByName(const std::vector<std::string>& key = {}) {
    Create(Events().SetPrimaryKeys(key),
           TableDescriptor::NewBuilder().SetPartitionKeys({"name"}).SetBucketCount(2));
  }

  std::map<std::string, int64_t> Partitions() {
    std::vector<PartitionInfo> infos;
    Must(admin.ListPartitionInfos(path, infos));
    std::map<std::string, int64_t> ids;
    for (const auto& [id, name] : infos) ids[name] = id;
    return ids;
  }
};

TEST_F(PartitionTest, RowsGoByTheirValuesAndAPartitionCanBeLeft) {
  Create(Events().AddColumn("dt", DataType::Date()), TableDescriptor::NewBuilder()
                                                         .SetPartitionKeys({"dt", "name"})
                                                         .SetBucketCount(2)
                                                         .SetBucketKeys({"id"}));
  Must(admin.CreatePartition(path, {{"name", "US"}, {"dt", "2024-01-15"}}));
  AppendWriter writer = Appends();
  const auto write = [&](int32_t id, const char* region) {
    GenericRow row = Event(id, region);
    row.Set("dt", Date::FromYMD(2024, 1, 15));
    Must(writer.Append(row));
    Must(writer.Flush());
  };
  for (int32_t id = 0; id < 10; ++id) write(id, id < 7 ? "US" : "EU");
  const int64_t us = Partitions().at("2024-01-15$US");

  std::unordered_map<int32_t, int64_t> ends;
  Must(admin.ListPartitionOffsets(path, "2024-01-15$US", {0, 1}, OffsetSpec::Latest(), ends));
  EXPECT_EQ(ends[0] + ends[1], 7);
  LogScanner scanner = Scanner();
  for (const ScanRecord& record : Take(scanner, 10)) {
    EXPECT_EQ(record.partition_id == us, record.row.GetString("name") == "US");
    if (record.partition_id == us) --ends[record.bucket_id];
  }
  EXPECT_EQ(std::pair(ends[0], ends[1]), std::pair(int64_t{0}, int64_t{0}));

  for (const int32_t bucket : {0, 1}) Must(scanner.UnsubscribePartition(us, bucket));
  write(10, "US");
  write(11, "EU");
  const std::vector<ScanRecord> later = Take(scanner, 1);
  ASSERT_EQ(later.size(), 1);
  EXPECT_EQ(later[0].row.GetInt32("id"), 11);
}

TEST_F(PartitionTest, WithCreationOffAMissingPartitionFailsAtOnceByName) {
  Configuration config = Config();
  config.writer_dynamic_create_partition_enabled = false;
  Connect(config);
  CreateByName({"name", "id"});
  UpsertWriter writer = Upserts();
  EXPECT_THAT(writer.Upsert(Event(1, "eu")), FailsWith(ErrorCode::PARTITION_NOT_EXISTS, "'eu'"));
  EXPECT_FALSE(Find(Event(1, "eu")).Found());
  Must(admin.CreatePartition(path, {{"name", "eu"}}));
  Must(writer.Upsert(Event(1, "eu")));
  Must(writer.Flush());
  EXPECT_TRUE(Find(Event(1, "eu")).Found());
}

TEST_F(PartitionTest, AValueThatCannotNameAPartitionIsRefused) {
  CreateByName();
  for (const char* name : {"a b", "a$b", ""}) {
    EXPECT_THAT(Appends().Append(Event(1, name)),
                FailsWith(ErrorCode::PARTITION_SPEC_INVALID_EXCEPTION, name));
  }
  EXPECT_TRUE(Partitions().empty());
}

TEST_F(PartitionTest, FreshetReportsADroppedPartitionAndMakesItAgain) {
  CreateByName();
  AppendWriter writer = Appends();
  for (const char* name : {"eu", "us"}) Must(writer.Append(Event(1, name)));
  Must(writer.Flush());
  LogScanner scanner = Scanner();
  Take(scanner, 2);
  Must(admin.DropPartition(path, {{"name", "eu"}}));

  Must(writer.Append(Event(2, "eu")));
  EXPECT_THAT(writer.Flush(), FailsWith(ErrorCode::PARTITION_NOT_EXISTS, "'eu'"));
  ScanRecords records;
  for (int bucket = 0; bucket < 2; ++bucket) {
    EXPECT_THAT(scanner.Poll(30'000, records),
                FailsWith(ErrorCode::PARTITION_NOT_EXISTS, "no longer followed"));
  }
  for (const char* name : {"eu", "us"}) Must(writer.Append(Event(3, name)));
  Must(writer.Flush());
  EXPECT_EQ(Take(scanner, 1)[0].row.GetString("name"), "us");
  EXPECT_THAT(Ids(3), UnorderedElementsAre(1, 3, 3));
}

// Each change must fit the rows so far, which a gap, a repeat or a torn snapshot would break.
TEST_F(PartitionTest, FreshetGivesASnapshotAndThenEveryChangeWhileWritesGoOn) {
  constexpr int32_t kKeys = 3000;
  Configuration config = Config();
  config.scanner_log_fetch_max_bytes_for_bucket = 1000;
  Connect(config);
  Create(Events().AddColumn("round", DataType::Int()).SetPrimaryKeys({"name", "id"}),
         TableDescriptor::NewBuilder().SetPartitionKeys({"name"}).SetBucketCount(2));
  UpsertWriter writer = Upserts();
  const auto write = [&](int32_t round) {
    for (int32_t id = 0; id < kKeys; ++id) {
      GenericRow row = Event(id, id % 2 == 0 ? "eu" : "us");
      row.Set("round", round);
      Must(round >= 0 && (id + round) % 5 == 0 ? writer.Delete(row) : writer.Upsert(row));
    }
    Must(writer.Flush());
  };
  write(0);
  std::jthread writing([&](const std::stop_token& stop) {
    for (int32_t round = 1; round < 50 && !stop.stop_requested(); ++round) write(round);
    write(-1);
  });

  LogScanner scanner = Scanner(SNAPSHOT_OFFSET);
  std::map<int32_t, int32_t> rounds;
  int32_t from_snapshots = 0;
  for (int32_t last = 0; last < kKeys;) {
    for (const ScanRecord& record : Take(scanner, 1)) {
      const int32_t id = record.row.GetInt32("id");
      const int32_t round = record.row.GetInt32("round");
      if (record.offset < 0) {
        ++from_snapshots;
      } else {
        writing.request_stop();
      }
      if (record.change_type == ChangeType::Insert ||
          record.change_type == ChangeType::UpdateAfter) {
        ASSERT_TRUE(rounds.emplace(id, round).second);
        last += round < 0 ? 1 : 0;
      } else {
        ASSERT_EQ(rounds.at(id), round);
        rounds.erase(id);
      }
    }
  }
  EXPECT_GT(from_snapshots, kKeys / 2);
}

}  // namespace
}  // namespace fluss::test
