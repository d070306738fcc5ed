#include "backup/restore.h"

#include <filesystem>
#include <random>

#include "backup/meta_file.h"
#include "base/settings_file.h"
#include "lake/tiering/restored_tables.h"
#include "upgrade/column_ids.h"

namespace freshet::backup {
namespace {

Status RestoreFile(Repository& repository, const Manifest::Entry& entry,
                   const std::filesystem::path& path) {
  TRY(SystemDisk().CreateDirectories(path.parent_path()));
  const auto file = TRY(SystemDisk().Open(path, OpenMode::kCreate));
  uint64_t position = 0;
  for (const Piece& piece : entry.pieces)
    TRY(file->Write(std::exchange(position, position + piece.bytes),
                    {TRY(repository.Read(piece))}));
  return {};
}

Status RestoreMeta(Repository& repository, const Manifest::Entry& entry, const std::string& folder,
                   rocksdb::Env& env) {
  std::string bytes;
  for (const Piece& piece : entry.pieces) bytes += TRY(repository.Read(piece));
  MetaStore::Entries entries = TRY(DecodeMetaFile(bytes));
  TRY(Snapshots::Disown(entries));
  const auto meta = TRY(WriteMetaStore(env, folder, std::move(entries)));
  TRY(upgrade::MigrateEntries(*meta));

  const Settings settings;
  const SystemClock clock;
  const auto shared = ShareWithNobody(*meta);
  const auto catalog = TRY(Catalog::Open(*shared, clock, settings));
  // Clients may still use the ids that were issued after the backup, or by another copy of it.
  std::random_device random;
  TRY(catalog->SkipIds(std::uniform_int_distribution<int64_t>(1LL << 32, 1LL << 40)(random)));
  return meta->Commit(MarkRestored(*catalog));
}

Status CopyKeys(KeyStore& from, KeyStore& to, StorageId bucket) {
  if (!TRY(from.StateOf(bucket))) return {};
  const auto rows = TRY(from.Read(bucket));
  return to.Load(bucket, rows->state(), [&](const KeyStore::RowSink& add) -> Status {
    for (; const auto row = TRY(rows->Peek()); rows->Next()) TRY(add(*row));
    return {};
  });
}

// Makes one key store of those of a cluster's nodes, with each bucket as its leader had it.
Status MergeKeyStores(const std::string& data_dir, rocksdb::Env& env) {
  constexpr uint64_t kCacheBytes = 16 << 20;
  constexpr size_t kMaxListBytes = 64 << 20;
  const std::string nodes = fmt::format("{}/{}", data_dir, kNodesFolder);
  const std::vector<std::string> names = TRY(SystemDisk().List(nodes));
  if (names.empty()) return {};
  const auto merged = TRY(KeyStore::Open(env, data_dir + "/keys", kCacheBytes));
  for (const std::string& name : names) {
    const std::string folder = fmt::format("{}/{}/", nodes, name);
    const auto keys = TRY(KeyStore::OpenToRead(env, folder + "keys"));
    for (const StorageId bucket :
         TRY(DecodeBucketsFile(TRY(ReadSmallFile(folder + kBucketsFile, kMaxListBytes))))) {
      TRY(CopyKeys(*keys, *merged, bucket));
      TRY(CopyKeys(*keys, *merged, TombstonesOf(bucket)));
    }
  }
  return SystemDisk().Remove(nodes);
}

}  // namespace

Status Restore(Repository& repository, const Manifest& manifest, const std::string& data_dir,
               rocksdb::Env& env) {
  if (!manifest.files.contains(kMetaFile)) return Fail(Errc::kDamaged, "the backup has no catalog");
  Disk& disk = SystemDisk();
  const auto contents = [&]() -> Result<std::vector<std::string>> {
    std::vector<std::string> names = TRY(disk.List(data_dir));
    // A new filesystem has it.
    std::erase(names, "lost+found");
    return names;
  };
  if (const auto names = TRY(contents());
      !names.empty() && !std::ranges::contains(names, LocalStore::kRestoringFile))
    return Fail(Errc::kInUse, "{} is not empty; restore into a new folder", data_dir);
  TRY(disk.CreateDirectories(data_dir));
  const std::string mark = data_dir + "/" + LocalStore::kRestoringFile;
  const auto lock = TRY(disk.Lock(mark));
  TRY(disk.SyncDirectory(data_dir));

  const auto clear = [&]() -> Status {
    for (const std::string& name : TRY(contents())) {
      if (name != LocalStore::kRestoringFile)
        TRY(disk.Remove(fmt::format("{}/{}", data_dir, name)));
    }
    return {};
  };
  const auto fill = [&]() -> Status {
    TRY(clear());
    for (const auto& [path, entry] : manifest.files)
      TRY(path == kMetaFile ? RestoreMeta(repository, entry, data_dir + "/meta", env)
                            : RestoreFile(repository, entry, fmt::format("{}/{}", data_dir, path)));
    return MergeKeyStores(data_dir, env);
  };
  const Status filled = fill();
  const Status ended = (filled ? filled : clear())
                           .and_then([&] { return disk.SyncEverything(data_dir); })
                           .and_then([&] { return disk.Remove(mark); })
                           .and_then([&] { return disk.SyncDirectory(data_dir); });
  return filled ? ended : filled;
}

}  // namespace freshet::backup
