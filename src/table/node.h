#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "table/bucket_map.h"
#include "table/checkpointer.h"
#include "table/committer.h"

namespace freshet {

// All that one server stores. Thread-safe.
//
// It has no threads until StartBackground(). Without them, a test calls committer().CommitGroup()
// and Maintain() itself.
class Node {
 public:
  // Locks the data folder and recovers what it holds. The arguments outlive the node; `env` is
  // RocksDB's view of `disk`.
  static Result<std::unique_ptr<Node>> Open(const Settings& settings, Disk& disk, rocksdb::Env& env,
                                            const Clock& clock);

  void StartBackground();
  // Commits the writes that are waiting, ends the threads and stores a checkpoint. Without it the
  // node's destruction is a crash, which loses nothing that was acknowledged.
  Status Stop();

  Catalog& catalog() { return *storage_.catalog; }
  BucketMap& buckets() { return buckets_; }
  Committer& committer() { return committer_; }
  [[nodiscard]] const Storage& storage() const { return storage_; }

  // Call it after a drop in the catalog. The files go in the background.
  void NoteDrop();
  // Whether upserts should wait for a checkpoint to free memory. They need not wait to be refused.
  bool RowsOverloaded();
  // Call it after work on keys, with no lock held. It keeps rows within their share of memory.
  void ManageRows();
  // Fails with the reason if writes are refused or a bucket is damaged.
  Status CheckHealth();

  // Does the background work that is due: retention, checkpoints and removing dropped tables. These
  // two must not be called once the background has started.
  void Maintain();
  Status Checkpoint() { return checkpointer_.Run(); }

 private:
  Node(const Settings& settings, Disk& disk, const Clock& clock)
      : storage_(settings, disk, clock),
        buckets_(storage_),
        committer_(storage_),
        checkpointer_(storage_, buckets_) {}

  [[nodiscard]] bool RowsNeedCheckpoint() const;
  void Wake();
  void Report(std::string_view work, const Status& status);

  Storage storage_;
  BucketMap buckets_;
  Committer committer_;
  Checkpointer checkpointer_;
  std::vector<Error> damage_;

  std::mutex evicting_;
  StorageId last_evicted_;

  std::atomic<bool> drops_pending_ = true;
  // Only Maintain() uses these.
  bool checkpoints_failing_ = false;
  bool checkpoint_wanted_ = true;
  uint64_t last_seen_bytes_ = 0;
  Timestamp last_write_;
  Timestamp last_checkpoint_;
  Timestamp last_expiry_;
  Timestamp last_closing_;
  std::string last_report_;

  std::mutex waking_;
  std::condition_variable_any wake_;
  bool woken_ = false;
  std::jthread commit_thread_;
  std::jthread maintenance_thread_;
};

}  // namespace freshet
