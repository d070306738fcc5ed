#pragma once

#include <chrono>

#include "lake/store/store.h"

namespace freshet::backup {

// A file that tells other backups to the same place that pieces are being removed. A prune posts it
// before it reads the manifests, and a backup looks for it after it has written its own. So either
// the prune spares that backup's pieces, or the backup waits and then finds which are missing.
class PruneNotice {
 public:
  // `store` outlives it.
  PruneNotice(FileStore& store, const std::string& location);
  PruneNotice(const PruneNotice&) = delete;
  PruneNotice& operator=(const PruneNotice&) = delete;
  ~PruneNotice();

  // Call it first, and before each removal. It fails after a pause so long that others may have
  // taken the prune for dead.
  Status Renew();

  // Waits until no prune is running, and removes the notices of those that have died.
  static Status AwaitNone(FileStore& store, const std::string& location);

 private:
  FileStore& store_;
  const std::string path_;
  std::optional<std::chrono::steady_clock::time_point> renewed_;
};

}  // namespace freshet::backup
