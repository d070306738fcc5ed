#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <array>
#include "base/disk.h"
#include "base/ids.h"
#include "base/mutex.h"

namespace freshet {

enum class FileKind : uint8_t { kLog, kAnnex, kIndex };
constexpr std::array kFileKinds{FileKind::kLog, FileKind::kAnnex, FileKind::kIndex};

struct FileId {
  StorageId log;
  Offset segment{};  // Its first offset.
  FileKind kind = FileKind::kLog;

  auto operator<=>(const FileId&) const = default;
};

// A range of a file's bytes.
struct Extent {
  FileId file;
  uint64_t begin = 0;
  uint64_t end = 0;
};

// Names the files of every log under one folder, and keeps those in use open. Thread-safe.
class LogFiles {
 public:
  LogFiles(Disk& disk, std::string root, size_t max_open)
      : disk_(disk), root_(std::move(root)), max_open_(max_open) {}

  [[nodiscard]] std::string Path(const FileId& id) const;
  // kCreate makes the log's folder too.
  Result<std::shared_ptr<File>> Open(const FileId& id, OpenMode mode = OpenMode::kExisting);
  // Fills `into`. A file that ends too soon is kDamaged.
  Status Read(const FileId& id, uint64_t position, std::span<char> into);
  Status Remove(const FileId& id);
  // Makes the names of a log's files durable.
  Status SyncNames(StorageId log);

  Result<std::vector<int64_t>> ListOwners();
  Result<std::vector<StorageId>> ListLogs(int64_t owner);
  Result<std::vector<FileId>> ListFiles(StorageId log);
  Status RemoveLog(StorageId log);
  // Removes the owner's logs, but leaves it listed.
  Status RemoveLogs(int64_t owner);
  Status RemoveOwner(int64_t owner);

  // Closes the files that were not used since the last call.
  void CloseIdle();
  [[nodiscard]] size_t open_count() const;

 private:
  using Generation = std::map<FileId, std::shared_ptr<File>>;

  [[nodiscard]] std::string Directory(int64_t owner) const;
  [[nodiscard]] std::string Directory(StorageId log) const;

  Disk& disk_;
  const std::string root_;
  const size_t max_open_;

  mutable Mutex mutex_;
  Generation recent_ GUARDED_BY(mutex_);
  Generation older_ GUARDED_BY(mutex_);
};

}  // namespace freshet
