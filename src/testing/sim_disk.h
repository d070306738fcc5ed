#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "base/disk.h"
#include "base/mutex.h"

namespace freshet {

// A filesystem in memory that keeps only the promises that Disk and File state. Thread-safe.
//
// When the power is cut, each unsynced sector and each unsynced name is kept or lost by itself.
// Paths are absolute.
class SimDisk final : public Disk {
 public:
  explicit SimDisk(uint64_t seed = 0);

  Result<std::shared_ptr<File>> Open(const std::string& path, OpenMode mode) override;
  Result<std::shared_ptr<File>> Lock(const std::string& path) override;
  Status CreateDirectories(const std::string& path) override;
  Result<std::vector<std::string>> List(const std::string& directory) override;
  Status Remove(const std::string& path) override;
  Status SyncDirectory(const std::string& directory) override;
  Status SyncEverything(const std::string& directory) override;
  Result<DiskSpace> Space(const std::string& directory) override;

  // For RocksDB. Both names are in one directory.
  Status Link(const std::string& from, const std::string& to);
  Status Rename(const std::string& from, const std::string& to);
  [[nodiscard]] bool Exists(const std::string& path);
  // Has the directory's names, and the bytes of files made in it, reach the disk in the order of
  // their writing, as on ext4. RocksDB relies on that.
  void KeepOrder(const std::string& directory);

  // Lets `changes` more changes through. Then every call fails, as if the process had died there.
  void HaltAfter(int changes);
  // Fails one sync, after `syncs` good ones.
  void FailSyncAfter(int syncs);
  // Leaves this much room, as if another program had taken the rest or given it back.
  void SetFreeBytes(uint64_t bytes);
  // Ends a halt and calls off the faults that have not struck.
  void Revive();
  // Frees the locks of a process that has died without closing its files.
  void ReleaseLocks();
  // Forgets some of what is not synced, and revives. No file that is open may be used again.
  void CutPower();

  [[nodiscard]] bool halted() const;
  [[nodiscard]] bool sync_has_failed() const;  // Since the last revival.
  [[nodiscard]] uint64_t bytes_read() const;

  // Called before each sync, which then takes as long as this does. Set it before any use.
  std::function<void()> before_sync = [] {};

 private:
  struct Inode;
  class SimFile;
  using InodePtr = std::shared_ptr<Inode>;

  Status CheckAlive() const REQUIRES(mutex_);
  Status BeginChange() REQUIRES(mutex_);
  Result<InodePtr> Find(const std::string& path) const REQUIRES(mutex_);
  Result<InodePtr> FindOrMake(const std::string& path, bool directory) REQUIRES(mutex_);
  Status Sync(const std::vector<InodePtr>& inodes, const std::string& path) REQUIRES(mutex_);
  [[nodiscard]] uint64_t UsedBytes() const REQUIRES(mutex_);

  mutable Mutex mutex_;
  std::mt19937_64 random_ GUARDED_BY(mutex_);
  InodePtr root_;
  uint64_t capacity_ GUARDED_BY(mutex_) = uint64_t{1} << 40;
  uint64_t bytes_read_ GUARDED_BY(mutex_) = 0;
  std::optional<int> changes_left_ GUARDED_BY(mutex_);
  std::optional<int> syncs_left_ GUARDED_BY(mutex_);
  bool halted_ GUARDED_BY(mutex_) = false;
  bool sync_has_failed_ GUARDED_BY(mutex_) = false;
};

}  // namespace freshet
