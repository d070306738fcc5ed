#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "catalog/access_control.h"
#include "catalog/cluster_settings.h"
#include "table/background_errors.h"
#include "table/bucket_map.h"
#include "table/checkpointer.h"
#include "table/cluster_tables.h"
#include "table/committer.h"
#include "table/cursors.h"
#include "table/local_transactions.h"
#include "table/peers.h"
#include "table/row_keeper.h"
#include "table/rowset_builder.h"
#include "table/snapshots.h"

namespace freshet {

// All that one server stores. Thread-safe.
//
// It has no threads until StartBackground(). Without them, a test calls committer().CommitGroup(),
// Maintain(), EraseReplicas(), snapshots().Refresh() and rowset_builder().Run() itself.
class Node {
 public:
  // The key in the meta store by which a data folder belongs to a cluster.
  static constexpr auto kClusterKey = "cluster";
  // The file that a data folder has until its restore is complete.
  static constexpr auto kRestoringFile = ".freshet-restoring";
  // How often expired markers are looked for, in the time that a label is kept.
  static constexpr int kSweepsForLabel = 8;
  static constexpr auto kRowsetWork = "building rowsets";

  // Locks the data folder and recovers what it holds. The arguments outlive the node; `env` is
  // RocksDB's view of `disk`. A node of a cluster is given the cluster's store.
  static Result<std::unique_ptr<Node>> Open(const Settings& settings, Disk& disk, rocksdb::Env& env,
                                            const Clock& clock,
                                            std::shared_ptr<SharedStore> shared = nullptr);

  // Makes the data folder, which is locked while the file is open.
  static Result<std::shared_ptr<File>> LockFolder(const Settings& settings, Disk& disk);
  static Status CheckRestored(const std::string& data_dir, Disk& disk);

  // For a node of a cluster, before anything uses it. They outlive its background work.
  void SetCluster(Peers& peers, ClusterTables& tables) {
    peers_ = &peers, cluster_tables_ = &tables;
  }
  // Both are null on a single node.
  [[nodiscard]] Peers* peers() const { return peers_; }
  [[nodiscard]] ClusterTables* cluster_tables() const { return cluster_tables_; }
  // Whether this node is to run that job.
  [[nodiscard]] bool Owns(std::string_view job) const {
    return peers_ == nullptr || peers_->Owns(job);
  }

  void StartBackground();
  void StopBackground();
  // Commits the writes that are waiting, ends the threads and stores a checkpoint. Without it the
  // node's destruction is a crash, which loses nothing that was acknowledged.
  Status Stop();

  Catalog& catalog() { return *storage_.catalog; }
  BucketMap& buckets() { return buckets_; }
  Checkpointer& checkpointer() { return checkpointer_; }
  Committer& committer() { return committer_; }
  AccessControl& access() { return *access_; }
  ClusterSettings& cluster_settings() { return *cluster_settings_; }
  Ledger& producer_offsets() { return *producer_offsets_; }
  Snapshots& snapshots() { return *snapshots_; }
  RowKeeper& row_keeper() { return row_keeper_; }
  Cursors& cursors() { return cursors_; }
  Transactions& transactions() {
    return cluster_tables_ ? cluster_tables_->transactions() : transactions_;
  }
  // They are idle in a cluster.
  LocalTransactions& local_transactions() { return transactions_; }
  RowsetStore& rowsets() { return rowsets_; }
  RowsetBuilder& rowset_builder() { return rowset_builder_; }
  BackgroundErrors& background_errors() { return background_errors_; }
  Storage& storage() { return storage_; }
  [[nodiscard]] const Storage& storage() const { return storage_; }

  // Gives the offset from which a bucket's log is yet to be read by the server itself, and so must
  // not expire. Once this returns, an earlier function is no longer called.
  void SetUnread(std::function<Offset(const BucketId&)> unread);
  // Call it after a drop in the catalog. The files go in the background.
  void NoteDrop();
  // Takes a replica offline. Once it has gone, in the background, there can be a new one.
  void Erase(std::shared_ptr<Bucket> replica, Error why);
  void EraseReplicas();
  // Has snapshots taken without waiting for their interval.
  void WantSnapshots() { snapshots_wanted_ = true; }
  // Brings a table's automatic partitions up to date. A failure is logged, and tried again later.
  void RollPartitions(const TablePath& path);
  // Fails unless the disk has room for that many bytes of a file that is no part of the node.
  Status Admit(uint64_t bytes) { return storage_.gate.Admit(bytes); }
  // Fails with the reason if writes are refused or a bucket is damaged.
  Status CheckHealth();
  // Why each bucket that the start has taken offline still is.
  std::vector<Error> Damage();

  // Does the background work that is due: retention, checkpoints and removing dropped tables. It
  // must not be called once the background has started.
  void Maintain();
  Status Checkpoint() { return checkpointer_.Run(); }
  // A bucket's rows as they are now. It may wait for a checkpoint, so as to copy fewer.
  Result<std::unique_ptr<RowCursor>> Capture(Bucket& bucket);
  // Only the waiting.
  Status PrepareCapture(const Bucket& bucket);

 private:
  Node(const Settings& settings, Disk& disk, const Clock& clock)
      : storage_(settings, disk, clock),
        background_errors_(storage_),
        buckets_(storage_),
        committer_(storage_),
        checkpointer_(storage_, buckets_, committer_),
        row_keeper_(storage_, buckets_, checkpointer_, [this] { Wake(); }),
        cursors_(clock, storage_.rows.all.limit() / 8),
        transactions_(storage_, buckets_, committer_, [this] { row_keeper_.MakeRoom(); }),
        rowsets_(storage_, buckets_),
        rowset_builder_(storage_, buckets_, rowsets_,
                        [this](Bucket& bucket) { return Capture(bucket); }) {}

  void Wake();
  void Expire();
  Offset Unread(const BucketId& bucket);
  void TendUntil(const std::stop_token& stop);
  void TakeSnapshotsUntil(const std::stop_token& stop);

  Storage storage_;
  BackgroundErrors background_errors_;
  BucketMap buckets_;
  Committer committer_;
  Checkpointer checkpointer_;
  RowKeeper row_keeper_;
  Cursors cursors_;
  LocalTransactions transactions_;
  RowsetStore rowsets_;
  RowsetBuilder rowset_builder_;
  // These are there once the meta store is.
  std::optional<AccessControl> access_;
  std::optional<ClusterSettings> cluster_settings_;
  std::optional<Ledger> producer_offsets_;
  std::optional<Snapshots> snapshots_;
  Checkpointer::Buckets damaged_;
  Peers* peers_ = nullptr;
  ClusterTables* cluster_tables_ = nullptr;

  std::mutex asking_unread_;
  std::function<Offset(const BucketId&)> unread_;

  std::mutex erasing_;
  std::map<StorageId, std::shared_ptr<Bucket>> to_erase_;

  std::atomic<bool> drops_pending_ = true;
  std::atomic<bool> snapshots_wanted_ = false;
  // Only Maintain() uses these.
  bool checkpoints_failing_ = false;
  bool checkpoint_wanted_ = true;
  uint64_t last_seen_bytes_ = 0;
  Timestamp last_write_;
  Timestamp last_checkpoint_;
  Timestamp last_expiry_;
  Timestamp last_closing_;
  Timestamp last_rolling_;

  std::mutex waking_;
  std::condition_variable_any wake_;
  bool woken_ = false;
  std::jthread commit_thread_;
  std::jthread maintenance_thread_;
  std::jthread snapshot_thread_;
  std::jthread rowset_thread_;
};

}  // namespace freshet
