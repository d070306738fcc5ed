#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace freshet {

// An open file. Thread-safe. It stays usable after its name is removed.
//
// Errors name the path, and are kDiskFull for lack of space and kIo otherwise.
class File {
 public:
  virtual ~File() = default;

  // Fills `into` from `position`. Returns fewer bytes only at the end of the file.
  virtual Result<size_t> Read(uint64_t position, std::span<char> into) = 0;
  // Writes the pieces one after another. A failure may leave any prefix written.
  virtual Status Write(uint64_t position, std::initializer_list<std::string_view> pieces) = 0;
  virtual Status Truncate(uint64_t size) = 0;
  virtual Result<uint64_t> Size() = 0;

  // Makes the bytes and size durable, but not the file's name. After a failure, bytes written
  // before it may still be readable and yet never reach the disk, whatever later syncs report,
  // until they are written again.
  virtual Status Sync() = 0;
  // Starts writing unsynced bytes out without waiting, so that several files' syncs overlap.
  virtual void StartSync() {}
  // A hint that this range, beyond the file's end, will be written.
  virtual void Reserve(uint64_t /*position*/, uint64_t /*size*/) {}

  // The descriptor for sendfile(), or -1 if this is not an operating system's file.
  [[nodiscard]] virtual int descriptor() const { return -1; }
};

enum class OpenMode : uint8_t {
  kExisting,  // A missing file is kFileMissing.
  kReadOnly,  // The same, for a file that is only read.
  kCreate,    // A missing file is made, empty. An existing one keeps its bytes.
};

struct DiskSpace {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
};

// A filesystem. Thread-safe.
//
// A name that is made, renamed or removed is durable only once its directory is synced.
class Disk {
 public:
  virtual ~Disk() = default;

  virtual Result<std::shared_ptr<File>> Open(const std::string& path, OpenMode mode) = 0;
  // Opens or makes the file and locks it while it stays open. kInUse if it is locked already.
  virtual Result<std::shared_ptr<File>> Lock(const std::string& path) = 0;
  // Makes the directory and its missing parents.
  virtual Status CreateDirectories(const std::string& path) = 0;
  // The names in a directory, sorted. A missing directory has none.
  virtual Result<std::vector<std::string>> List(const std::string& directory) = 0;
  // Removes a file, or a directory with all below it. A missing path is no error.
  virtual Status Remove(const std::string& path) = 0;
  virtual Status SyncDirectory(const std::string& directory) = 0;
  // Syncs every file and directory of the filesystem that holds `directory`.
  virtual Status SyncEverything(const std::string& directory) = 0;
  virtual Result<DiskSpace> Space(const std::string& directory) = 0;
};

// The operating system's filesystem.
Disk& SystemDisk();

}  // namespace freshet
