#pragma once

#include "job/backend.h"

namespace freshet {

// What a server stores, and its ways to the rest of the cluster. Only what starts a server, and
// its doors, see all of that; statements and jobs get a Backend. Thread-safe.
class Node final : public LocalStore {
 public:
  // Locks the data folder and recovers what it holds, but for transactions: see Recover(). The
  // arguments outlive the node; `env` is RocksDB's view of `disk`. A single node is given no
  // topology and no shared store. Without `lake_gate` no table can be tiered.
  static Result<std::unique_ptr<Node>> Open(const Settings& settings, Disk& disk, rocksdb::Env& env,
                                            const Clock& clock, Topology* topology = nullptr,
                                            std::shared_ptr<SharedStore> shared = nullptr,
                                            LakeGate* lake_gate = nullptr);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() { StopBackground(); }

  // Call it once the stored formats have been migrated, before anything else uses the node.
  Status Recover() { return transactions_.Recover(); }

  Peers& peers() { return peers_; }
  Tables& tables() { return tables_; }
  Transactions& transactions() { return transactions_; }
  TableLifecycle& lifecycle() { return lifecycle_; }
  job::Supervisor& supervisor() { return supervisor_; }
  Backend backend();

  // As StartThreads(), StopThreads(), Close() and MaintainFiles(), and the same for transactions
  // and automatic partitions.
  void StartBackground(CompanionMaker* companions = nullptr);
  void StopBackground();
  Status Stop();
  void Maintain();

 private:
  Node(const Settings& settings, Disk& disk, const Clock& clock, Topology* topology);

  const std::unique_ptr<Topology> alone_;
  Peers peers_;
  Tables tables_;
  Transactions transactions_;
  TableLifecycle lifecycle_;
  job::Supervisor supervisor_;
  std::jthread partition_thread_;
};

}  // namespace freshet
