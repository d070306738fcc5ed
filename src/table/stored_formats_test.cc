// Each stored format has a version, and a newer one is refused by name.

#include <rocksdb/db.h>

#include "base/bytes.h"
#include "base/rocks.h"
#include "testing/batches.h"
#include "testing/matchers.h"
#include "testing/sim_node.h"

namespace freshet {
namespace {

class StoredFormats : public testing::Test {
 protected:
  // Leaves a stopped node with one row behind a checkpoint, and another in the journal.
  StoredFormats() {
    Must(sim.Open());
    id = {sim.Create("t", KeyedTable())};
    Put("1");
    Must(sim.node->Checkpoint());
    Put("2");
    sim.node.reset();
  }

  void Put(std::string_view key) {
    const auto bucket = sim.Find(id);
    const std::string row = MakeRow(bucket->table()->format, 1, key);
    Must(bucket->writer().Put(MakeKvBatch(std::array{KvRecord{key, row}})));
    Must(sim.Commit(bucket));
  }

  void Rewrite(const std::string& path, const std::function<void(std::string&)>& change) {
    const auto file = Must(sim.disk.Open(path, OpenMode::kExisting));
    std::string bytes(Must(file->Size()), '\0');
    Must(file->Read(0, bytes));
    change(bytes);
    Must(file->Write(0, {bytes}));
  }

  // Replaces the start of the first value at or after `key` in one of the RocksDB stores.
  void Rewrite(const std::string& store, std::string_view key, std::string_view start) {
    std::unique_ptr<rocksdb::DB> db;
    Must(
        FromRocks(rocksdb::DB::Open(BaseRocksOptions(*sim.env), "/srv/data/" + store, &db), store));
    const std::unique_ptr<rocksdb::Iterator> entry(db->NewIterator({}));
    entry->Seek(key);
    const std::string value = entry->value().ToString().replace(0, start.size(), start);
    Must(FromRocks(db->Put({}, entry->key(), value), store));
  }

  testing::AssertionResult Refused(const std::string& what, int64_t version = 2) {
    return Failed(sim.Open(), Errc::kNewerFormat,
                  fmt::format("{} has format version {}", what, version));
  }

  SimNode sim;
  BucketId id;
};

TEST_F(StoredFormats, ANewerCatalogIsRefused) {
  Rewrite("meta", "catalog/version", std::to_string(Catalog::kVersion + 1));
  EXPECT_TRUE(Refused("the catalog", Catalog::kVersion + 1));
}

TEST_F(StoredFormats, ANewerCheckpointIsRefused) {
  Rewrite("meta", "checkpoint/bucket/", "\x02");
  EXPECT_TRUE(Refused("the checkpoint"));
}

TEST_F(StoredFormats, ANewerKeyStoreIsRefused) {
  Rewrite("keys", "", "\x02");
  EXPECT_TRUE(Refused("/srv/data/keys"));
}

TEST_F(StoredFormats, ANewerSegmentIsRefused) {
  const std::string path = fmt::format("/srv/data/log/{}/0/{:020}.log", id.table, 0);
  Rewrite(path, [](std::string& bytes) {
    bytes[8] = 2;
    Store(&bytes[28], Crc32c(std::string_view(bytes).substr(0, 28)));
  });
  EXPECT_TRUE(Refused(path));
}

TEST_F(StoredFormats, ANewerJournalIsRefused) {
  const std::string name = Must(sim.disk.List("/srv/data/journal")).at(0);
  Rewrite("/srv/data/journal/" + name, [&](std::string& bytes) {
    bytes[4] = 2;
    std::string covered;
    freshet::Put<uint64_t>(covered, std::stoull(name));
    freshet::Put<uint64_t>(covered, 0);
    Store(&bytes[12], Crc32c(covered + bytes.substr(0, 12) + bytes.substr(16)));
  });
  EXPECT_TRUE(Refused(name));
}

TEST_F(StoredFormats, ADamagedKeyStoreIsRebuiltFromTheLog) {
  for (const std::string& name : Must(sim.disk.List("/srv/data/keys"))) {
    if (name.ends_with(".sst")) Must(sim.disk.Remove("/srv/data/keys/" + name));
  }
  Must(sim.Open());
  EXPECT_THAT(RowsOf(*sim.Find(id)), testing::ElementsAre(testing::Key("1"), testing::Key("2")));
}

}  // namespace
}  // namespace freshet
