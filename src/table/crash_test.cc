// Random work against a model, on a disk that halts, loses power, fills up and fails syncs.
//
// Each bucket has one idempotent writer that sends a batch again until it is acknowledged, as a
// client does. So the log must always be a prefix of what the writer has made, and hold at least
// what was acknowledged or read.

#include <gtest/gtest.h>

#include <random>

#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/seeds.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

using namespace std::chrono_literals;
using Rows = std::map<std::string, std::string>;

constexpr int kSteps = 400;
constexpr size_t kMaxInFlight = 5;
constexpr int64_t kKeyCount = 40;
constexpr Millis kTtl = 1h;
constexpr uint64_t kPlenty = uint64_t{1} << 40;

TablePath DailyPath() { return {"fluss", "daily"}; }
PartitionSpec Today() { return {{"day", "today"}}; }

struct ModelBatch {
  std::string sent;
  std::vector<Record> records;  // What the log must hold for it.
  OffsetRange offsets;
  Rows rows;  // After it.
  Timestamp made;
};

struct ModelBucket {
  BucketId id;
  std::vector<ModelBatch> batches;
  size_t next = 0;  // To be sent.
  size_t safe = 0;  // Acknowledged or seen by a reader.
};

class Simulation {
 public:
  explicit Simulation(uint64_t seed) : random_(seed), sim_(seed) {
    sim_.settings.durability = seed % 4 == 3 ? Durability::kOs : Durability::kSync;
    sim_.settings.segment_bytes = Pick({1'000, 20'000, 10'000'000});
    sim_.settings.max_open_log_files = Pick({4, 4096});
    sim_.settings.checkpoint_bytes = Pick({10'000, 1'000'000'000});
    Restart();
    sim_.disk.Revive();

    TableDescriptor plain = PlainTable(2);
    plain.properties["table.log.ttl"] = "1h";
    TableDescriptor keyed = KeyedTable(2);
    keyed.properties["table.log.format"] = Chance(2) ? "ARROW" : "COMPACTED";
    for (const TableId table : {sim_.Create("plain", plain), sim_.Create("keyed", keyed)}) {
      for (const int32_t index : {0, 1}) buckets_.push_back({{table, std::nullopt, index}});
    }
    daily_ = sim_.Create("daily", Partitioned(KeyedTable()));
  }

  void Run() {
    for (int step = 0; step < kSteps && !testing::Test::HasFailure(); ++step) {
      Step();
      const bool hurt = sim_.disk.halted() || sim_.disk.sync_has_failed();
      if (hurt && Chance(sim_.disk.halted() ? 1 : 6)) Restart();
    }
    Restart();
    // With the faults over, every batch gets through.
    sim_.disk.Revive();
    for (ModelBucket& bucket : buckets_) {
      for (size_t left = bucket.batches.size() - bucket.safe + 1; left > 0; --left) {
        Write(bucket);
        sim_.node->committer().CommitGroup();
      }
      EXPECT_EQ(bucket.safe, bucket.batches.size());
    }
    Must(sim_.node->Stop());
    sim_.Reboot();
    for (ModelBucket& bucket : buckets_) Verify(bucket);
  }

 private:
  uint64_t Below(uint64_t limit) { return random_() % limit; }
  bool Chance(uint64_t one_in) { return Below(one_in) == 0; }
  uint64_t Pick(std::initializer_list<uint64_t> choices) {
    return choices.begin()[Below(choices.size())];
  }
  [[nodiscard]] bool has_partition() const { return buckets_.back().id.partition.has_value(); }

  void Step() {
    ModelBucket& bucket = buckets_[Below(buckets_.size())];
    const uint64_t roll = Below(100);
    if (roll < 48) {
      Write(bucket);
    } else if (roll < 68) {
      sim_.node->committer().CommitGroup();
    } else if (roll < 73) {
      Read(bucket);
    } else if (roll < 77) {
      ExpectExcused(sim_.node->Checkpoint());
    } else if (roll < 82) {
      sim_.clock.Advance(Millis(Pick({10, 3'000, 1'000'000})));
      sim_.node->Maintain();
    } else if (roll < 85) {
      sim_.Find(bucket.id)->upkeep().EvictRows({Below(kKeyCount)});
    } else if (roll < 87) {
      TogglePartition();
    } else if (roll < 90) {
      bucket.next = bucket.safe;  // The client timed out.
    } else {
      Harm();
    }
  }

  void Harm() {
    switch (Below(8)) {
      case 0:
      case 1:
        sim_.disk.HaltAfter(static_cast<int>(Below(60)));
        break;
      case 2:
        sim_.disk.FailSyncAfter(static_cast<int>(Below(12)));
        break;
      case 3:
        cramped_ = true;
        sim_.disk.SetFreeBytes(Below(Pick({1, 2'000, 100'000})));
        break;
      case 4:
        Restart();
        break;
      default:
        sim_.disk.SetFreeBytes(kPlenty);
        break;
    }
  }

  // A step may fail only because of a fault that the test has caused.
  template <typename T>
  void ExpectExcused(const Result<T>& result) {
    if (result || sim_.disk.halted() || sim_.disk.sync_has_failed()) return;
    EXPECT_TRUE(cramped_ && result.error().code == Errc::kDiskFull) << result.error().message;
  }

  std::string Payload() {
    // The largest go past the journal, to be synced in place.
    std::string bytes(Chance(300) ? 300'000 : Below(Pick({10, 100, 1'500})), '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_());
    return bytes;
  }

  ModelBatch MakeBatch(const ModelBucket& bucket, const Table& table) {
    ModelBatch batch{.made = sim_.clock.Now()};
    if (!bucket.batches.empty()) {
      batch.offsets.begin = bucket.batches.back().offsets.end;
      batch.rows = bucket.batches.back().rows;
    }
    const WriterSequence from{7, static_cast<int32_t>(bucket.batches.size())};
    std::vector<std::string> keys(1 + Below(4));
    std::vector<std::string> rows(keys.size());
    std::vector<KvRecord> writes;
    for (size_t i = 0; i < keys.size(); ++i) {
      const auto id = static_cast<int64_t>(Below(kKeyCount));
      keys[i] = std::to_string(id);
      if (!table.info->keyed() || !Chance(4)) rows[i] = MakeRow(table.format, id, Payload());
      writes.emplace_back(keys[i], rows[i]);
      if (table.info->keyed()) {
        ApplyWrite(keys[i], rows[i], batch);
      } else {
        batch.records.emplace_back(ChangeType::kAppend, rows[i]);
      }
    }
    batch.sent =
        table.info->keyed() ? MakeKvBatch(writes, from) : MakeLogBatch(table.format, rows, from);
    batch.offsets.end = batch.offsets.begin + std::max<int64_t>(1, std::ssize(batch.records));
    return batch;
  }

  static void ApplyWrite(const std::string& key, const std::string& row, ModelBatch& batch) {
    using enum ChangeType;
    const auto old = batch.rows.extract(key);
    if (old) batch.records.emplace_back(row.empty() ? kDelete : kUpdateBefore, old.mapped());
    if (row.empty()) return;
    batch.records.emplace_back(old ? kUpdateAfter : kInsert, row);
    batch.rows[key] = row;
  }

  void Write(ModelBucket& model) {
    model.next = std::max(model.next, model.safe);
    if (model.next - model.safe >= kMaxInFlight) return;
    const std::shared_ptr<Bucket> bucket = sim_.Find(model.id);
    const TableInfo& table = *bucket->table()->info;
    if (model.next == model.batches.size()) {
      model.batches.push_back(MakeBatch(model, *bucket->table()));
    }
    const ModelBatch& batch = model.batches[model.next];
    const Result<OffsetRange> offsets =
        table.keyed() ? bucket->writer().Put(batch.sent) : bucket->writer().Append(batch.sent);
    ExpectExcused(offsets);
    if (!offsets) return;
    EXPECT_EQ(*offsets, batch.offsets);
    sim_.node->committer().AfterCommit(
        {bucket}, [this, id = model.id, count = ++model.next](const Status& committed) {
          ExpectExcused(committed);
          const auto found = std::ranges::find(buckets_, id, &ModelBucket::id);
          if (committed && found != buckets_.end()) found->safe = std::max(found->safe, count);
        });
  }

  void TogglePartition() {
    Catalog& catalog = sim_.node->catalog();
    const Status changed = has_partition()
                               ? catalog.DropPartition(DailyPath(), Today(), IfMissing::kFail)
                               : catalog.CreatePartition(DailyPath(), Today(), IfExists::kFail);
    ExpectExcused(changed);
    if (changed) {
      sim_.node->NoteDrop();
      partition_in_doubt_ = false;
    }
    EXPECT_EQ(FollowPartition(), changed.has_value());
    // A change that reported a failure may yet be found after a restart.
    partition_in_doubt_ = !changed;
  }

  // Has the model follow the catalog, and returns whether they differed.
  bool FollowPartition() {
    const auto found = sim_.node->catalog().GetPartition(DailyPath(), "today");
    const auto id = found ? std::optional(found->id) : std::nullopt;
    if (id == buckets_.back().id.partition) return false;
    if (has_partition()) buckets_.pop_back();
    if (id) buckets_.push_back({{daily_, id, 0}});
    return true;
  }

  // Reads go on whatever else has failed, unless the machine is gone.
  void Read(ModelBucket& model) {
    try {
      Verify(model);
    } catch (const std::runtime_error&) {
      if (!sim_.disk.halted()) throw;
    }
  }

  void Verify(ModelBucket& model) {
    SCOPED_TRACE(fmt::format("bucket {}/{}", model.id.storage().owner, model.id.index));
    const std::shared_ptr<Bucket> bucket = sim_.Find(model.id);
    const bool keyed = bucket->table()->info->keyed();
    const OffsetRange bounds = Must(bucket->Bounds());
    size_t count = 0;
    for (; count < model.batches.size() && model.batches[count].offsets.end <= bounds.begin;
         ++count) {
      ASSERT_TRUE(!keyed && sim_.clock.Now() - model.batches[count].made >= kTtl)
          << "trimmed early";
    }
    for (const std::string& stored : BatchesOf(*bucket)) {
      ASSERT_LT(count, model.batches.size()) << "a batch that was never sent";
      const ModelBatch& expected = model.batches[count++];
      const BatchHeader header = Must(BatchHeader::Parse(stored));
      ASSERT_EQ((OffsetRange{header.base, header.end()}), expected.offsets);
      ASSERT_TRUE(RecordsOf(bucket->table()->format, stored) == expected.records);
    }
    ASSERT_GE(count, model.safe) << "acknowledged batches are missing";
    model.safe = count;
    if (!keyed) return;

    Rows expected = count == 0 ? Rows() : model.batches[count - 1].rows;
    ASSERT_TRUE(RowsOf(*bucket) == expected) << "the key index differs from the log";
    ASSERT_EQ(Must(bucket->CountRows()), std::ssize(expected));
    for (int64_t id = 0; id < kKeyCount; id += 1 + static_cast<int64_t>(Below(4))) {
      ASSERT_TRUE(RowOf(*bucket, std::to_string(id)) == expected[std::to_string(id)]) << id;
    }
  }

  // Kills the node and starts it again, perhaps more than once, as recovery can be cut short too.
  void Restart() {
    cramped_ = false;
    while (true) {
      sim_.disk.HaltAfter(0);
      sim_.node.reset();
      if (Chance(2)) CutPower();
      sim_.disk.Revive();
      sim_.disk.SetFreeBytes(kPlenty);
      if (Chance(4)) sim_.disk.HaltAfter(static_cast<int>(Below(80)));
      if (Chance(10)) sim_.disk.FailSyncAfter(static_cast<int>(Below(30)));
      const Status opened = sim_.Open();
      const bool hurt = sim_.disk.halted() || sim_.disk.sync_has_failed();
      sim_.disk.Revive();
      if (hurt) continue;
      Must(opened);
      break;
    }
    if (buckets_.empty()) return;
    EXPECT_TRUE(!FollowPartition() || partition_in_doubt_);
    for (ModelBucket& bucket : buckets_) {
      const size_t acknowledged = bucket.safe;
      Verify(bucket);
      // The writer does not know what else has survived.
      if (sim_.settings.durability == Durability::kSync) bucket.safe = acknowledged;
      bucket.next = bucket.safe;
    }
  }

  void CutPower() {
    sim_.disk.CutPower();
    if (sim_.settings.durability == Durability::kSync) return;
    // Unsynced writes are promised nothing here, but what is left must still be whole.
    for (ModelBucket& bucket : buckets_) bucket.safe = 0;
  }

  std::mt19937_64 random_;
  SimNode sim_;
  std::vector<ModelBucket> buckets_;  // The partition's is last, if there is one.
  TableId daily_{};
  bool partition_in_doubt_ = false;
  bool cramped_ = false;  // Whether the disk has been short of room since the last start.
};

TEST(Crash, AcknowledgedRowsSurviveOnceAndInOrder) {
  for (const uint64_t seed : Seeds(40)) {
    SCOPED_TRACE(fmt::format("FRESHET_TEST_SEED={}", seed));
    ASSERT_NO_THROW(Simulation(seed).Run());
    if (HasFailure()) return;
  }
}

}  // namespace
}  // namespace freshet
