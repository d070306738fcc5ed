#pragma once

#include "base/forwarding_disk.h"
#include "cluster/peers.h"
#include "rowset/rowset.h"

namespace freshet::cluster {

// This node's disk of rowsets, with paths of its own for reading other nodes' rowsets. Only the
// ranges that are read cross the network, so a query's projection and filters spare it as they
// spare a disk. The node that has a file verifies what is read of it.
class ClusterDisk final : public ForwardingDisk {
 public:
  // The arguments outlive it.
  ClusterDisk(Disk& own, Peers& peers) : ForwardingDisk(own), peers_(peers) {}

  // One that `server` keeps for as long as `hold` exists.
  Rowset Attach(ServerId server, RowsetMeta meta, Bucket::Hold hold);

  Result<std::shared_ptr<File>> Open(const std::string& path, OpenMode mode) override;

 private:
  Peers& peers_;
};

}  // namespace freshet::cluster
