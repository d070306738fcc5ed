#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/disk.h"
#include "base/mutex.h"
#include "log/bucket_log.h"

namespace freshet {

// What one sync of the journal makes durable.
class JournalFrame {
 public:
  // Copies a log's new bytes into the frame. A failure leaves the frame as it was.
  Status AddChanges(LogFiles& files, StorageId log, const LogChanges& changes);
  // Notes that a log's own files are synced up to `offset`.
  void AddSynced(StorageId log, Offset offset);

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// A copy of the newest bytes of every log, so that one sync makes appends to any number of buckets
// durable. It is read only after a crash, and a checkpoint makes its older files needless.
// Thread-safe.
class Journal {
 public:
  // How far each log was synced.
  using Floors = std::map<StorageId, Offset>;

  Journal(Disk& disk, std::string directory) : disk_(disk), directory_(std::move(directory)) {}

  // Writes the bytes of the files numbered from `first` back into the logs that `wanted` accepts.
  // Call it once, before anything else.
  Result<Floors> Replay(uint64_t first, LogFiles& files,
                        const std::function<bool(StorageId)>& wanted);

  // kDiskFull means that the frame was not written, and the journal stays usable. After any other
  // failure it is unknown what is durable.
  Status Append(const JournalFrame& frame);

  // Starts a new file, and returns its number.
  uint64_t Rotate();
  Status RemoveBefore(uint64_t number);
  // The bytes in the newest file.
  [[nodiscard]] uint64_t size() const { return size_; }

 private:
  [[nodiscard]] std::string Path(uint64_t number) const;
  Result<std::vector<uint64_t>> List();

  Disk& disk_;
  const std::string directory_;

  Mutex mutex_;
  uint64_t number_ GUARDED_BY(mutex_) = 1;
  std::shared_ptr<File> file_ GUARDED_BY(mutex_);  // Made by the first frame.
  std::atomic<uint64_t> size_ = 0;
};

}  // namespace freshet
