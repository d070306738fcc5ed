#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/disk.h"

namespace freshet {
namespace {

namespace fs = std::filesystem;

std::unexpected<Error> Failure(std::string_view action, const std::string& path,
                               int error = errno) {
  Errc code = Errc::kIo;
  if (error == ENOSPC || error == EDQUOT) code = Errc::kDiskFull;
  if (error == ENOENT) code = Errc::kFileMissing;
  return Fail(code, "cannot {} {}: {}", action, path, std::generic_category().message(error));
}

class SystemFile final : public File {
 public:
  static Result<std::shared_ptr<File>> Open(const std::string& path, int flags) {
    const int fd = open(path.c_str(), flags | O_CLOEXEC, 0644);
    if (fd < 0) return Failure("open", path);
    return std::make_shared<SystemFile>(fd, path);
  }

  SystemFile(int fd, std::string path) : fd_(fd), path_(std::move(path)) {}
  SystemFile(const SystemFile&) = delete;
  SystemFile& operator=(const SystemFile&) = delete;
  ~SystemFile() override { close(fd_); }

  Result<size_t> Read(uint64_t position, std::span<char> into) override {
    size_t done = 0;
    while (done < into.size()) {
      const ssize_t n =
          TEMP_FAILURE_RETRY(pread(fd_, into.data() + done, into.size() - done, position + done));
      if (n < 0) return Failure("read", path_);
      if (n == 0) break;
      done += n;
    }
    return done;
  }

  Status Write(uint64_t position, std::initializer_list<std::string_view> pieces) override {
    std::span<const std::string_view> rest = pieces;
    size_t written = 0;  // Of the pieces in `rest`.
    while (true) {
      for (; !rest.empty() && written >= rest.front().size(); rest = rest.subspan(1)) {
        written -= rest.front().size();
      }
      if (rest.empty()) return {};
      std::array<iovec, 4> vectors{};
      const size_t count = std::min(rest.size(), vectors.size());
      for (size_t i = 0; i < count; ++i) {
        const std::string_view piece = rest[i].substr(i == 0 ? written : 0);
        vectors[i] = {const_cast<char*>(piece.data()), piece.size()};
      }
      const ssize_t n =
          TEMP_FAILURE_RETRY(pwritev(fd_, vectors.data(), static_cast<int>(count), position));
      if (n < 0) return Failure("write", path_);
      position += n;
      written += n;
    }
  }

  Status Truncate(uint64_t size) override {
    if (TEMP_FAILURE_RETRY(ftruncate(fd_, size)) != 0) return Failure("truncate", path_);
    return {};
  }

  Result<uint64_t> Size() override {
    struct stat status{};
    if (fstat(fd_, &status) != 0) return Failure("inspect", path_);
    return status.st_size;
  }

  Status Sync() override {
    if (fdatasync(fd_) != 0) return Failure("sync", path_);
    return {};
  }

  void Reserve(uint64_t position, uint64_t size) override {
    fallocate(fd_, FALLOC_FL_KEEP_SIZE, position, size);
  }

  void StartSync() override { sync_file_range(fd_, 0, 0, SYNC_FILE_RANGE_WRITE); }

  [[nodiscard]] int descriptor() const override { return fd_; }

 private:
  int fd_;
  std::string path_;
};

class PosixDisk final : public Disk {
 public:
  Result<std::shared_ptr<File>> Open(const std::string& path, OpenMode mode) override {
    if (mode == OpenMode::kReadOnly) return SystemFile::Open(path, O_RDONLY);
    return SystemFile::Open(path, mode == OpenMode::kCreate ? O_RDWR | O_CREAT : O_RDWR);
  }

  Result<std::shared_ptr<File>> Lock(const std::string& path) override {
    auto file = TRY(Open(path, OpenMode::kCreate));
    if (flock(file->descriptor(), LOCK_EX | LOCK_NB) == 0) return file;
    if (errno == EWOULDBLOCK) return Fail(Errc::kInUse, "{} is locked by another process", path);
    return Failure("lock", path);
  }

  Status CreateDirectories(const std::string& path) override {
    std::error_code error;
    fs::create_directories(path, error);
    if (error) return Failure("create the folder", path, error.value());
    return {};
  }

  Result<std::vector<std::string>> List(const std::string& directory) override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(directory, error), end; !error && entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error && error.value() != ENOENT) return Failure("list", directory, error.value());
    std::ranges::sort(names);
    return names;
  }

  Status Remove(const std::string& path) override {
    std::error_code error;
    fs::remove_all(path, error);
    if (error) return Failure("remove", path, error.value());
    return {};
  }

  Status SyncDirectory(const std::string& directory) override { return Sync(directory, fsync); }
  Status SyncEverything(const std::string& directory) override { return Sync(directory, syncfs); }

  Result<DiskSpace> Space(const std::string& directory) override {
    std::error_code error;
    const fs::space_info space = fs::space(directory, error);
    if (error) return Failure("measure the free space of", directory, error.value());
    // Blocks that the filesystem keeps from this user are neither used nor free.
    return DiskSpace{space.capacity - space.free + space.available, space.available};
  }

 private:
  static Status Sync(const std::string& directory, int (*call)(int)) {
    const auto handle = TRY(SystemFile::Open(directory, O_RDONLY | O_DIRECTORY));
    if (call(handle->descriptor()) != 0) return Failure("sync", directory);
    return {};
  }
};

}  // namespace

Disk& SystemDisk() {
  static PosixDisk disk;
  return disk;
}

}  // namespace freshet
