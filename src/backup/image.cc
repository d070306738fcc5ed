#include "backup/image.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/random.h"
#include "catalog/stored_value.h"
#include "lake/store/store.h"

namespace freshet::backup {
namespace {

// Version 2 has the same layout, but may have kWithheldSecret where version 1 has a secret.
constexpr uint32_t kMetaFileVersion = 2;

std::string EncodeMetaFile(const MetaStore::Entries& entries) {
  std::string bytes = NewValue(kMetaFileVersion);
  for (const auto& [key, value] : entries) {
    PutSized(bytes, key);
    PutSized(bytes, value);
  }
  return bytes;
}

Result<std::vector<FileId>> AllLogFiles(LogFiles& files, std::span<const int64_t> owners) {
  std::vector<FileId> all;
  for (const int64_t owner : owners) {
    for (const StorageId log : TRY(files.ListLogs(owner)))
      all.append_range(TRY(files.ListFiles(log)));
  }
  return all;
}

}  // namespace

Result<MetaStore::Entries> DecodeMetaFile(std::string_view bytes) {
  MetaStore::Entries entries;
  TRY(ReadValue("a backup's catalog", kMetaFileVersion, bytes, [&](ByteReader& in) {
    while (in.ok() && !in.done()) {
      const std::string_view key = in.Sized();
      entries.emplace_back(key, in.Sized());
    }
  }));
  return entries;
}

Result<std::unique_ptr<MetaStore>> WriteMetaStore(rocksdb::Env& env, const std::string& folder,
                                                  MetaStore::Entries entries) {
  std::vector<MetaStore::Change> changes;
  for (auto& [key, value] : entries) changes.emplace_back(std::move(key), std::move(value));
  auto meta = TRY(OpenRocksMetaStore(env, folder));
  TRY(meta->Commit(changes));
  return meta;
}

Result<std::unique_ptr<Image>> Image::Take(Node& node, const std::string& scratch) {
  Storage& storage = node.storage();
  if (storage.settings.clustered())
    return Fail(
        Errc::kUnsupported,
        "a node of a cluster cannot be backed up, as its catalog is in etcd and its buckets "
        "are spread over the nodes");
  std::unique_ptr<Image> image(new Image(node, fmt::format("{}/backup-{}", scratch, NewUuid())));
  TRY(storage.disk.CreateDirectories(image->folder_));
  // It has a copy of the meta store, with the passwords of stores and pipelines.
  if (chmod(image->folder_.c_str(), S_IRWXU) != 0)
    return Fail(Errc::kIo, "cannot protect {}: {}", image->folder_,
                std::generic_category().message(errno));
  TRY(node.transactions().Pause([&](std::span<const std::string> staged) {
    return node.checkpointer().Pause([&]() -> Status {
      TRY(storage.keys->Link(image->folder_ + "/keys"));
      const auto paused = node.committer().Pause();
      // A column that was added meanwhile could be in a log, and not in the catalog.
      return storage.shared->Update([&](SharedStore::Changes&) { return image->Cut(staged); });
    });
  }));
  for (const std::string& name : TRY(storage.disk.List(image->folder_ + "/keys")))
    TRY(image->Note("keys/" + name));
  TRY(image->WriteMetaFile());
  return image;
}

Status Image::WriteMetaFile() {
  Disk& disk = node_.storage().disk;
  const std::string path = folder_ + "/" + kMetaFile;
  if (std::erase_if(files_, [](const Entry& file) { return file.path == kMetaFile; }) > 0)
    TRY(disk.Remove(path));
  TRY(TRY(disk.Open(path, OpenMode::kCreate))->Write(0, {EncodeMetaFile(meta_)}));
  return Note(kMetaFile);
}

Image::~Image() { std::ignore = node_.storage().disk.Remove(folder_); }

Status Image::Cut(std::span<const std::string> staged) {
  Storage& storage = node_.storage();
  taken_ = storage.clock.Now();
  // These keep a compaction from taking files away.
  std::vector<std::shared_ptr<const VersionGraph>> graphs;
  for (const std::shared_ptr<Bucket>& bucket : node_.buckets().All())
    graphs.push_back(node_.rowsets().Of(bucket->id().storage()));
  // In this order the catalog knows every log, and no view is ahead of its log.
  const std::vector<int64_t> owners = TRY(storage.files.ListOwners());
  meta_ = TRY(storage.meta->Scan(""));
  // The files have all that the journal has. A write that is under way is a torn tail.
  for (const FileId& file : TRY(AllLogFiles(storage.files, owners)))
    TRY(Link(storage.files.Path(file)));
  for (const Rowset& rowset : TRY(DecodeRowsets(storage.disk, storage.settings.data_dir, meta_))) {
    for (const std::string& path : rowset.Paths()) {
      const Status linked = Link(path);
      // Not every rowset has marks, and a dropped table's may be on its way out. The check of the
      // image finds a file that should be there.
      if (!linked && linked.error().code != Errc::kFileMissing)
        return std::unexpected(linked.error());
    }
  }
  for (const std::string& path : staged) TRY(Link(path));
  return {};
}

Status Image::Link(const std::string& original) {
  const std::string path = original.substr(node_.storage().settings.data_dir.size() + 1);
  const std::filesystem::path own = folder_ + "/" + path;
  TRY(node_.storage().disk.CreateDirectories(own.parent_path()));
  if (link(original.c_str(), own.c_str()) == 0) return Note(path);
  const int error = errno;
  return Fail(error == ENOENT ? Errc::kFileMissing : Errc::kIo, "cannot link {} into {}: {}",
              original, folder_, std::generic_category().message(error));
}

Status Image::Note(const std::string& path) {
  struct stat found{};
  if (stat((folder_ + "/" + path).c_str(), &found) != 0)
    return Fail(Errc::kIo, "cannot inspect {}: {}", path, std::generic_category().message(errno));
  files_.emplace_back(path, found.st_size,
                      fmt::format("{}-{}-{}.{:09}", found.st_ino, found.st_size,
                                  found.st_mtim.tv_sec, found.st_mtim.tv_nsec));
  return {};
}

}  // namespace freshet::backup
