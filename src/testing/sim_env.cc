#include "testing/sim_env.h"

#include <rocksdb/file_system.h>

namespace freshet {
namespace {

using rocksdb::FileOptions;
using rocksdb::IOStatus;
using rocksdb::Slice;
using Options = const rocksdb::IOOptions&;
using Debug = rocksdb::IODebugContext*;
using Path = const std::string&;

template <typename T>
IOStatus ToRocks(const Result<T>& result) {
  if (result) return IOStatus::OK();
  const Error& error = result.error();
  if (error.code == Errc::kFileMissing) return IOStatus::PathNotFound(error.message);
  if (error.code != Errc::kDiskFull) return IOStatus::IOError(error.message);
  IOStatus full = IOStatus::NoSpace(error.message);
  full.SetRetryable(true);
  return full;
}

template <typename T>
IOStatus ToRocks(const Result<T>& result, T* out) {
  if (result) *out = *result;
  return ToRocks(result);
}

class RandomReader final : public rocksdb::FSRandomAccessFile {
 public:
  explicit RandomReader(std::shared_ptr<File> file) : file_(std::move(file)) {}

  IOStatus Read(uint64_t position, size_t size, Options, Slice* read, char* scratch,
                Debug) const override {
    const Result<size_t> count = file_->Read(position, {scratch, size});
    *read = {scratch, count.value_or(0)};
    return ToRocks(count);
  }

  IOStatus GetFileSize(uint64_t* size) override { return ToRocks(file_->Size(), size); }

 private:
  std::shared_ptr<File> file_;
};

class SequentialReader final : public rocksdb::FSSequentialFile {
 public:
  explicit SequentialReader(std::shared_ptr<File> file) : reader_(std::move(file)) {}

  IOStatus Read(size_t size, Options options, Slice* read, char* scratch, Debug debug) override {
    IOStatus status = reader_.Read(position_, size, options, read, scratch, debug);
    position_ += read->size();
    return status;
  }

  IOStatus Skip(uint64_t size) override {
    position_ += size;
    return {};
  }

 private:
  RandomReader reader_;
  uint64_t position_ = 0;
};

class Writer final : public rocksdb::FSWritableFile {
 public:
  explicit Writer(std::shared_ptr<File> file)
      : file_(std::move(file)), size_(file_->Size().value_or(0)) {}

  using FSWritableFile::Append;
  IOStatus Append(const Slice& bytes, Options, Debug) override {
    const Status status = file_->Write(size_, {bytes.ToStringView()});
    size_ = file_->Size().value_or(size_);
    return ToRocks(status);
  }

  IOStatus Truncate(uint64_t size, Options, Debug) override {
    size_ = size;
    return ToRocks(file_->Truncate(size));
  }

  IOStatus Sync(Options, Debug) override { return ToRocks(file_->Sync()); }
  IOStatus Flush(Options, Debug) override { return {}; }
  IOStatus Close(Options, Debug) override { return {}; }
  uint64_t GetFileSize(Options, Debug) override { return size_; }

 private:
  std::shared_ptr<File> file_;
  uint64_t size_;
};

class Directory final : public rocksdb::FSDirectory {
 public:
  Directory(Disk& disk, std::string path) : disk_(disk), path_(std::move(path)) {}

  IOStatus Fsync(Options, Debug) override { return ToRocks(disk_.SyncDirectory(path_)); }
  IOStatus Close(Options, Debug) override { return {}; }

 private:
  Disk& disk_;
  std::string path_;
};

class SimFileSystem final : public rocksdb::FileSystem {
 public:
  explicit SimFileSystem(SimDisk& disk) : disk_(disk) {}

  [[nodiscard]] const char* Name() const override { return "SimFileSystem"; }
  void SupportedOps(int64_t& operations) override { operations = 0; }

  IOStatus NewSequentialFile(Path path, const FileOptions&,
                             std::unique_ptr<rocksdb::FSSequentialFile>* file, Debug) override {
    return Open<SequentialReader>(path, OpenMode::kExisting, *file);
  }
  IOStatus NewRandomAccessFile(Path path, const FileOptions&,
                               std::unique_ptr<rocksdb::FSRandomAccessFile>* file, Debug) override {
    return Open<RandomReader>(path, OpenMode::kExisting, *file);
  }
  IOStatus NewWritableFile(Path path, const FileOptions&,
                           std::unique_ptr<rocksdb::FSWritableFile>* file, Debug) override {
    if (auto old = disk_.Open(path, OpenMode::kExisting)) {
      if (const Status emptied = (*old)->Truncate(0); !emptied) return ToRocks(emptied);
    }
    return Open<Writer>(path, OpenMode::kCreate, *file);
  }
  IOStatus ReopenWritableFile(Path path, const FileOptions&,
                              std::unique_ptr<rocksdb::FSWritableFile>* file, Debug) override {
    return Open<Writer>(path, OpenMode::kCreate, *file);
  }
  IOStatus NewDirectory(Path path, Options, std::unique_ptr<rocksdb::FSDirectory>* directory,
                        Debug) override {
    *directory = std::make_unique<Directory>(disk_, path);
    return {};
  }

  IOStatus FileExists(Path path, Options, Debug) override {
    if (disk_.Exists(path)) return {};
    return disk_.halted() ? IOStatus::IOError(path) : IOStatus::NotFound(path);
  }
  IOStatus GetChildren(Path path, Options, std::vector<std::string>* names, Debug) override {
    return ToRocks(disk_.List(path), names);
  }
  IOStatus GetFileSize(Path path, Options, uint64_t* size, Debug) override {
    const auto file = disk_.Open(path, OpenMode::kExisting);
    return file ? ToRocks((*file)->Size(), size) : ToRocks(file);
  }
  IOStatus GetFreeSpace(Path path, Options, uint64_t* bytes, Debug) override {
    return ToRocks(disk_.Space(path).transform([](DiskSpace space) { return space.free_bytes; }),
                   bytes);
  }
  IOStatus GetAbsolutePath(Path path, Options, std::string* absolute, Debug) override {
    *absolute = path;
    return {};
  }

  IOStatus CreateDir(Path path, Options, Debug) override {
    const Status made = disk_.CreateDirectories(path);
    disk_.KeepOrder(path);
    return ToRocks(made);
  }
  IOStatus CreateDirIfMissing(Path path, Options options, Debug debug) override {
    return CreateDir(path, options, debug);
  }
  IOStatus DeleteFile(Path path, Options, Debug) override { return ToRocks(disk_.Remove(path)); }
  IOStatus DeleteDir(Path path, Options, Debug) override { return ToRocks(disk_.Remove(path)); }
  IOStatus RenameFile(Path from, Path to, Options, Debug) override {
    return ToRocks(disk_.Rename(from, to));
  }
  IOStatus LinkFile(Path from, Path to, Options, Debug) override {
    return ToRocks(disk_.Link(from, to));
  }

  // The lock on the data folder stands for these.
  IOStatus LockFile(Path, Options, rocksdb::FileLock** lock, Debug) override {
    *lock = nullptr;
    return {};
  }
  IOStatus UnlockFile(rocksdb::FileLock*, Options, Debug) override { return {}; }

  IOStatus GetFileModificationTime(Path, Options, uint64_t*, Debug) override {
    return IOStatus::NotSupported();
  }
  IOStatus GetTestDirectory(Options, std::string*, Debug) override {
    return IOStatus::NotSupported();
  }
  IOStatus IsDirectory(Path, Options, bool*, Debug) override { return IOStatus::NotSupported(); }

 private:
  template <typename Wrapper, typename Base>
  IOStatus Open(Path path, OpenMode mode, std::unique_ptr<Base>& out) {
    const auto file = disk_.Open(path, mode);
    if (file) out = std::make_unique<Wrapper>(*file);
    return ToRocks(file);
  }

  SimDisk& disk_;
};

class SimEnv final : public rocksdb::EnvWrapper {
 public:
  explicit SimEnv(const std::shared_ptr<SimFileSystem>& files)
      : EnvWrapper(rocksdb::NewCompositeEnv(files)) {
    file_system_ = files;
  }

  // RocksDB sleeps for a second after each failed compaction.
  void SleepForMicroseconds(int time) override { target()->SleepForMicroseconds(time / 1000); }
};

}  // namespace

std::unique_ptr<rocksdb::Env> MakeSimEnv(SimDisk& disk) {
  return std::make_unique<SimEnv>(std::make_shared<SimFileSystem>(disk));
}

}  // namespace freshet
