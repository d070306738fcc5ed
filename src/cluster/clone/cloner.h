#pragma once

#include "cluster/context.h"
#include "cluster/remote/cluster_disk.h"

namespace freshet::cluster {

// Gives this node's replicas the rows from before their logs. The logs come by replication
// meanwhile.
class Cloner {
 public:
  // The arguments outlive it.
  Cloner(const Context& context, ClusterDisk& disk);

  // Clones what needs it, one replica at a time. Only one thread may call it.
  void Run(const std::stop_token& stop);
  // Those of all nodes that answer. Thread-safe.
  std::vector<Clone> ListAll();

 private:
  Status CloneReplica(Bucket& bucket, const std::stop_token& stop);
  void NoteDone();

  const Context& context_;
  ClusterDisk& disk_;
  std::map<StorageId, Lease::Time> next_try_;
  bool may_have_downloads_ = true;
  std::vector<Peers::Serving> serving_;
};

}  // namespace freshet::cluster
