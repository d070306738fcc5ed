#pragma once

#include <condition_variable>
#include <memory>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "catalog/access_control.h"
#include "catalog/cluster_settings.h"
#include "table/background_errors.h"
#include "table/bucket_map.h"
#include "table/checkpointer.h"
#include "table/committer.h"
#include "table/cursors.h"
#include "table/log_holds.h"
#include "table/row_keeper.h"
#include "table/rowset_builder.h"
#include "table/snapshots.h"

namespace freshet {

// All that one server stores. Thread-safe.
//
// It has no threads until StartThreads(). Without them, a test calls committer().CommitGroup(),
// MaintainFiles(), EraseReplicas(), snapshots().Refresh() and rowset_builder().Run() itself.
class LocalStore {
 public:
  // The key in the meta store by which a data folder belongs to a cluster.
  static constexpr auto kClusterKey = "cluster";
  // The file that a data folder has until its restore is complete.
  static constexpr auto kRestoringFile = ".freshet-restoring";
  static constexpr auto kRowsetWork = "building rowsets";

  // What the recovery of transactions may look at, and so must not expire: each commit log from
  // its offset, and what was written to any log from that time.
  struct Horizon {
    std::map<BucketId, Offset> records;
    Timestamp time;
  };

  // The arguments outlive it.
  LocalStore(const Settings& settings, Disk& disk, const Clock& clock);
  // Locks the data folder and recovers what it holds. Call it first. `env` is RocksDB's view of the
  // disk. A node of a cluster is given the cluster's store. `lake_gate` is as for Catalog::Open().
  Status Open(rocksdb::Env& env, std::shared_ptr<SharedStore> shared, LakeGate* lake_gate);

  // Makes the data folder, which is locked while the file is open.
  static Result<std::shared_ptr<File>> LockFolder(const Settings& settings, Disk& disk);
  static Status CheckRestored(const std::string& data_dir, Disk& disk);

  // `companions` may be null, and is used until StopThreads().
  void StartThreads(CompanionMaker* companions);
  void StopThreads();
  // Commits the writes that are waiting, ends the threads and stores a checkpoint. Without it the
  // node's destruction is a crash, which loses nothing that was acknowledged.
  Status Close();

  Catalog& catalog() { return *storage_.catalog; }
  BucketMap& buckets() { return buckets_; }
  Checkpointer& checkpointer() { return checkpointer_; }
  Committer& committer() { return committer_; }
  AccessControl& access() { return *access_; }
  ClusterSettings& cluster_settings() { return *cluster_settings_; }
  Ledger& producer_offsets() { return *producer_offsets_; }
  Snapshots& snapshots() { return *snapshots_; }
  RowKeeper& row_keeper() { return row_keeper_; }
  LogHolds& log_holds() { return log_holds_; }
  Cursors& cursors() { return cursors_; }
  RowsetStore& rowsets() { return rowsets_; }
  RowsetBuilder& rowset_builder() { return rowset_builder_; }
  BackgroundErrors& background_errors() { return background_errors_; }
  Storage& storage() { return storage_; }
  [[nodiscard]] const Storage& storage() const { return storage_; }

  // Nothing expires before the first call.
  void AdvanceHorizon(Horizon horizon);
  // Call it after a drop in the catalog. The files go in the background.
  void NoteDrop();
  // Takes a replica offline. Once it has gone, in the background, there can be a new one.
  void Erase(std::shared_ptr<Bucket> replica, Error why);
  void EraseReplicas();
  // Has snapshots taken without waiting for their interval.
  void WantSnapshots() { snapshots_wanted_ = true; }
  // Fails unless the disk has room for that many bytes of a file that is no part of the node.
  Status Admit(uint64_t bytes) { return storage_.gate.Admit(bytes); }
  // Fails with the reason if writes are refused or a bucket is damaged.
  Status CheckHealth();
  // Why each bucket that the start has taken offline still is.
  std::vector<Error> Damage();

  // Does the background work that is due: retention, checkpoints and removing dropped tables. It
  // must not be called once the background has started.
  void MaintainFiles();
  Status Checkpoint() { return checkpointer_.Run(); }
  // A bucket's rows as they are now. It may wait for a checkpoint, so as to copy fewer.
  Result<std::unique_ptr<RowCursor>> Capture(Bucket& bucket);
  // Waits for the checkpoint that Capture() may need, without capturing.
  Status PrepareCapture(const Bucket& bucket);

 private:
  void Wake();
  void Expire();
  void TendUntil(const std::stop_token& stop, CompanionMaker* companions);
  void TakeSnapshotsUntil(const std::stop_token& stop);

  Storage storage_;
  BackgroundErrors background_errors_;
  BucketMap buckets_;
  Committer committer_;
  Checkpointer checkpointer_;
  RowKeeper row_keeper_;
  LogHolds log_holds_;
  Cursors cursors_;
  RowsetStore rowsets_;
  RowsetBuilder rowset_builder_;
  // These are there once the meta store is.
  std::optional<AccessControl> access_;
  std::optional<ClusterSettings> cluster_settings_;
  std::optional<Ledger> producer_offsets_;
  std::optional<Snapshots> snapshots_;
  Checkpointer::Buckets damaged_;

  Mutex advancing_;
  Horizon horizon_ GUARDED_BY(advancing_);

  Mutex erasing_;
  std::map<StorageId, std::shared_ptr<Bucket>> to_erase_ GUARDED_BY(erasing_);

  std::atomic<bool> drops_pending_ = true;
  std::atomic<bool> snapshots_wanted_ = false;
  // Only MaintainFiles() uses these.
  bool checkpoints_failing_ = false;
  bool checkpoint_wanted_ = true;
  uint64_t last_seen_bytes_ = 0;
  Timestamp last_write_;
  Timestamp last_checkpoint_;
  Timestamp last_expiry_;
  Timestamp last_closing_;

  Mutex waking_;
  std::condition_variable_any wake_;
  bool woken_ GUARDED_BY(waking_) = false;
  std::jthread commit_thread_;
  std::jthread maintenance_thread_;
  std::jthread snapshot_thread_;
  std::jthread rowset_thread_;
};

}  // namespace freshet
