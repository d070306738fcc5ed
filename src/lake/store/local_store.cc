#include <arrow/io/file.h>
#include <arrow/util/io_util.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/disk.h"
#include "lake/arrow_status.h"
#include "lake/store/store.h"

namespace freshet {
namespace {

namespace fs = std::filesystem;

fs::path PathOf(const std::string& uri) { return UriParts(uri).path; }

std::unexpected<Error> Cannot(std::string_view what, const fs::path& path, int error = errno) {
  return Fail(Errc::kIo, "cannot {} {}: {}", what, path.string(),
              std::system_category().message(error));
}

Status MakeFolder(const fs::path& folder) {
  if (std::error_code error; fs::is_directory(folder, error)) return {};
  TRY(MakeFolder(folder.parent_path()));
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) return Cannot("make the folder", folder);
  return SystemDisk().SyncDirectory(folder.parent_path());
}

// Hadoop keeps a checksum beside each file that it writes, and refuses a file that differs.
void RemoveChecksum(const fs::path& path) {
  unlink((path.parent_path() / fmt::format(".{}.crc", path.filename().string())).c_str());
}

Result<std::shared_ptr<File>> CreateFile(const fs::path& path) {
  TRY(MakeFolder(path.parent_path()));
  return SystemDisk().Open(path, OpenMode::kCreate);
}

// A Hudi round lists thousands of files for the sake of the last few, and std::filesystem would
// parse a path for each.
Status ListInto(std::vector<FileStore::Entry>& entries, const fs::path& root,
                const std::string& prefix, FileStore::Depth depth, const std::string& after) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir((root / prefix).c_str()), closedir);
  if (!folder) return errno == ENOENT ? Status() : Cannot("list", root / prefix);
  const bool deep = depth != FileStore::Depth::kFolder;
  for (std::string name;;) {
    errno = 0;
    const dirent* next = readdir(folder.get());
    if (next == nullptr) return errno == 0 ? Status() : Cannot("list", root / prefix);
    const std::string_view own = next->d_name;
    name.assign(prefix).append(own);
    struct stat status{};
    const auto is = [&](mode_t kind, int flags) {
      return fstatat(dirfd(folder.get()), next->d_name, &status, flags) == 0 &&
             (status.st_mode & S_IFMT) == kind;
    };
    if (name > after && is(S_IFREG, 0)) {
      entries.emplace_back(
          name, status.st_size,
          Timestamp(Millis(status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1'000'000)));
    } else if (deep && own != "." && own != ".." && is(S_IFDIR, AT_SYMLINK_NOFOLLOW)) {
      TRY(ListInto(entries, root, name + "/", depth, after));
    }
  }
}

class LocalUpload final : public FileStore::Upload {
 public:
  LocalUpload(fs::path path, std::shared_ptr<File> file)
      : path_(std::move(path)), file_(std::move(file)) {}

  Status Write(std::string_view bytes) override {
    return file_->Write(std::exchange(size_, size_ + bytes.size()), {bytes});
  }
  Status Finish() override {
    TRY(file_->Sync());
    return SystemDisk().SyncDirectory(path_.parent_path());
  }

 private:
  fs::path path_;
  std::shared_ptr<File> file_;
  uint64_t size_ = 0;
};

class LocalStore final : public FileStore {
 public:
  Result<std::optional<std::string>> Find(const std::string& uri) override {
    const auto opened = arrow::io::ReadableFile::Open(PathOf(uri), arrow::system_memory_pool());
    if (arrow::internal::ErrnoFromStatus(opened.status()) == ENOENT) return std::nullopt;
    const auto file = TRY(Checked(opened));
    std::string bytes(TRY(Checked(file->GetSize())), '\0');
    bytes.resize(TRY(Checked(file->Read(std::ssize(bytes), bytes.data()))));
    return bytes;
  }

  Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& uri,
                                                            int64_t /*bytes*/) override {
    return Checked(arrow::io::ReadableFile::Open(PathOf(uri), arrow::system_memory_pool()));
  }

  Result<std::unique_ptr<Upload>> Create(const std::string& uri) override {
    auto file = TRY(CreateFile(PathOf(uri)));
    return std::make_unique<LocalUpload>(PathOf(uri), std::move(file));
  }

  Status Put(const std::string& uri, std::string_view bytes) override {
    RemoveChecksum(PathOf(uri));
    return Place(PathOf(uri), bytes, rename).transform([](bool) {});
  }

  Result<bool> PutIfAbsent(const std::string& uri, std::string_view bytes) override {
    return Place(PathOf(uri), bytes, link);
  }

  Status Move(const std::string& from, const std::string& to) override {
    const fs::path target = PathOf(to);
    TRY(MakeFolder(target.parent_path()));
    if (rename(PathOf(from).c_str(), target.c_str()) != 0) {
      const int cause = errno;
      if (std::error_code error; !fs::exists(target, error)) return Cannot("move", from, cause);
    }
    return SystemDisk().SyncDirectory(target.parent_path());
  }

  Status Remove(const std::string& uri) override {
    RemoveChecksum(PathOf(uri));
    if (unlink(PathOf(uri).c_str()) == 0 || errno == ENOENT) return {};
    return Cannot("remove", uri);
  }

  Result<std::vector<Entry>> List(const std::string& folder, Depth depth,
                                  const std::string& after) override {
    std::vector<Entry> entries;
    TRY(ListInto(entries, PathOf(folder), "", depth, after));
    return entries;
  }

 private:
  // Writes the file under another name, which `name` turns into its own.
  static Result<bool> Place(const fs::path& path, std::string_view bytes,
                            int (*name)(const char*, const char*)) {
    const std::string temporary = TemporaryBeside(path);
    const auto place = [&]() -> Result<bool> {
      const auto file = TRY(CreateFile(temporary));
      TRY(file->Write(0, {bytes}));
      TRY(file->Sync());
      if (name(temporary.c_str(), path.c_str()) == 0) return true;
      if (errno == EEXIST) return false;
      return Cannot("write", path);
    };
    const Result<bool> placed = place();
    unlink(temporary.c_str());
    if (placed) TRY(SystemDisk().SyncDirectory(path.parent_path()));
    return placed;
  }
};

}  // namespace

std::shared_ptr<FileStore> NewLocalStore() { return std::make_shared<LocalStore>(); }

}  // namespace freshet
