#include "keys/snapshot_files.h"

#include <rocksdb/sst_file_reader.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>

#include <bit>

#include "base/bytes.h"
#include "base/rocks.h"

namespace freshet {
namespace {

constexpr auto kCurrent = "CURRENT";
constexpr auto kManifest = "MANIFEST-000001";
constexpr auto kTable = "000002.sst";
constexpr uint64_t kTableNumber = 2;
constexpr auto kTombstones = "tombstones.sst";
constexpr uint32_t kTombstonesVersion = 1;
// The first entry of the tombstones' file holds its version. Its key sorts before any row's.
constexpr std::string_view kVersionKey("\0", 1);

rocksdb::Options OldOptions(rocksdb::Env& env) {
  rocksdb::BlockBasedTableOptions table;
  table.format_version = 5;
  table.checksum = rocksdb::kCRC32c;
  table.block_size = 64 << 10;
  table.no_block_cache = true;
  rocksdb::Options options = BaseRocksOptions(env);
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.compression = rocksdb::kLZ4Compression;
  return options;
}

// One record of one version edit. Written here because today's RocksDB adds fields that 6.20
// refuses. `table` describes the one table file, if there is one.
std::string Manifest(std::optional<uint64_t> table_size, uint64_t rows) {
  enum Tag : uint8_t {
    kComparator = 1,
    kLogNumber = 2,
    kNextFile = 3,
    kLastSequence = 4,
    kNewFile = 100
  };
  constexpr char kWholeRecord = 1;
  std::string record(1, kWholeRecord);
  PutVarint(record, kComparator);
  PutSized(record, "leveldb.BytewiseComparator");
  for (const uint64_t number : std::initializer_list<uint64_t>{
           kLogNumber, 0, kNextFile, kTableNumber + 1, kLastSequence, 0}) {
    PutVarint(record, number);
  }
  if (table_size) {
    for (const uint64_t number :
         std::initializer_list<uint64_t>{kNewFile, 0, kTableNumber, *table_size})
      PutVarint(record, number);
    // Keys that bound the file's, each followed by sequence number 0 and the type of a value.
    for (const uint64_t bound : {uint64_t{0}, rows}) {
      std::string key;
      PutBigEndian<uint64_t>(key, bound);
      Put<uint64_t>(key, 1);
      PutSized(record, key);
    }
    record.append(2, '\0');  // Its lowest and highest sequence numbers.
  }
  std::string file;
  Put<uint32_t>(file, std::rotr(Crc32c(record), 15) + 0xa282ead8);
  Put<uint16_t>(file, record.size() - 1);
  return file + record;
}

// Clients read only the values. A key is the row's place, its offset and its own key.
Result<int64_t> PutRows(rocksdb::SstFileWriter& writer, KeyStore::Reader& rows,
                        const std::string& path, const std::stop_token& stop) {
  std::string key;
  int64_t count = 0;
  for (; const std::optional<KeyStore::Row> row = TRY(rows.Peek()); rows.Next()) {
    if (stop.stop_requested()) return Fail(Errc::kIo, "the server is stopping");
    key.clear();
    PutBigEndian<int64_t>(key, count++);
    Put<Offset>(key, row->offset);
    TRY(FromRocks(writer.Put(key.append(row->key), row->value), path));
  }
  return count;
}

Result<uint64_t> WriteTable(rocksdb::Env& env, KeyStore::Reader& rows, const std::string& path,
                            const std::stop_token& stop) {
  rocksdb::SstFileWriter writer({}, OldOptions(env));
  TRY(FromRocks(writer.Open(path), path));
  if (const int64_t count = TRY(PutRows(writer, rows, path, stop)); count != rows.state().rows) {
    return Fail(Errc::kDamaged, "the key store has {} rows where it should have {}", count,
                rows.state().rows);
  }
  rocksdb::ExternalSstFileInfo info;
  TRY(FromRocks(writer.Finish(&info), path));
  return info.file_size;
}

Status ReadTable(rocksdb::Env& env, const std::string& path, const KeyStore::RowSink& add) {
  rocksdb::SstFileReader reader(OldOptions(env));
  TRY(FromRocks(reader.Open(path), path));
  const std::unique_ptr<rocksdb::Iterator> row(reader.NewIterator({}));
  for (row->SeekToFirst(); row->Valid(); row->Next()) {
    const std::string_view value = row->value().ToStringView();
    if (row->key().ToStringView() == kVersionKey) {
      TRY(CheckFormatVersion(path, ByteReader(value).Get<uint32_t>(), kTombstonesVersion));
      continue;
    }
    ByteReader key(row->key().ToStringView());
    key.Get<int64_t>();
    const auto offset = key.Get<Offset>();
    TRY(add({key.rest(), value, offset}));
  }
  return FromRocks(row->status(), path);
}

}  // namespace

std::vector<std::string> SnapshotFileNames(int64_t rows) {
  if (rows == 0) return {kCurrent, kManifest};
  return {kCurrent, kManifest, kTable};
}

Status WriteSnapshot(KeyStore& store, Disk& disk, KeyStore::Reader& rows, const std::string& folder,
                     const std::stop_token& stop) {
  const auto write = [&](const char* name, std::string_view bytes) -> Status {
    const auto file = TRY(disk.Open(folder + "/" + name, OpenMode::kCreate));
    TRY(file->Write(0, {bytes}));
    return file->Sync();
  };
  std::optional<uint64_t> size;
  if (rows.state().rows > 0) size = TRY(WriteTable(store.env(), rows, folder + "/" + kTable, stop));
  TRY(write(kManifest, Manifest(size, rows.state().rows)));
  return write(kCurrent, fmt::format("{}\n", kManifest));
}

Status WriteTombstones(KeyStore& store, KeyStore::Reader& tombstones, const std::string& folder,
                       const std::stop_token& stop) {
  const std::string path = folder + "/" + kTombstones;
  rocksdb::SstFileWriter writer({}, OldOptions(store.env()));
  TRY(FromRocks(writer.Open(path), path));
  std::string version;
  Put<uint32_t>(version, kTombstonesVersion);
  TRY(FromRocks(writer.Put(kVersionKey, version), path));
  TRY(PutRows(writer, tombstones, path, stop));
  return FromRocks(writer.Finish(), path);
}

Result<bool> HasTombstones(Disk& disk, const std::string& folder) {
  return std::ranges::contains(TRY(disk.List(folder)), std::string_view(kTombstones));
}

Status RestoreTombstones(KeyStore& store, const std::string& folder, StorageId id, Offset end) {
  TRY(store.Drop(id));
  return store.Load(id, {end}, [&](const KeyStore::RowSink& add) {
    return ReadTable(store.env(), folder + "/" + kTombstones, add);
  });
}

Status RestoreSnapshot(KeyStore& store, const std::string& folder, StorageId bucket,
                       KeyStore::State state) {
  return store.Load(bucket, state, [&](const KeyStore::RowSink& add) {
    return state.rows == 0 ? Status() : ReadTable(store.env(), folder + "/" + kTable, add);
  });
}

}  // namespace freshet
