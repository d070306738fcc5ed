#pragma once

#include "cluster/peer/calls.h"

namespace freshet::cluster {

// This node's disk, with paths of its own for reading other nodes' rowsets. Only the ranges that
// are read cross the network, so a query's projection and filters spare it as they spare a disk.
class ClusterDisk final : public Disk {
 public:
  // `calls` outlives it.
  explicit ClusterDisk(Calls& calls) : calls_(calls), own_(calls.context.node.storage().disk) {}

  // One that `server` keeps for as long as `hold` exists.
  Rowset Attach(ServerId server, RowsetMeta meta, Bucket::Hold hold);

  Result<std::shared_ptr<File>> Open(const std::string& path, OpenMode mode) override;
  Result<std::shared_ptr<File>> Lock(const std::string& path) override { return own_.Lock(path); }
  Status CreateDirectories(const std::string& path) override {
    return own_.CreateDirectories(path);
  }
  Result<std::vector<std::string>> List(const std::string& directory) override {
    return own_.List(directory);
  }
  Status Remove(const std::string& path) override { return own_.Remove(path); }
  Status SyncDirectory(const std::string& directory) override {
    return own_.SyncDirectory(directory);
  }
  Status SyncEverything(const std::string& directory) override {
    return own_.SyncEverything(directory);
  }
  Result<DiskSpace> Space(const std::string& directory) override { return own_.Space(directory); }

 private:
  Calls& calls_;
  Disk& own_;
};

}  // namespace freshet::cluster
