#pragma once

#include <memory>

#include "base/mutex.h"
#include "cluster/tables.h"
#include "table/bucket_view.h"
#include "transaction/markers.h"
#include "transaction/staging.h"

namespace freshet {

class Transactions;

// Writes to any buckets that are committed whole or not at all. Destroying it aborts it, unless it
// has been prepared. Not thread-safe.
class Transaction {
 public:
  Transaction(Transactions& owner, int64_t id);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  [[nodiscard]] int64_t id() const { return id_; }
  // The part has passed all of its table's checks.
  Status Add(const Part& part);
  [[nodiscard]] const Staging& staging() const { return staging_; }

  std::vector<Marker> markers;
  // Markers that others must not have changed. The commit fails with kInUse for one that
  // should be missing, and with kConflict for any other.
  std::vector<Marker> expected;
  // If set, the commit fails with kConflict unless each key that it writes has a row from before
  // the offset that this gives for its bucket.
  std::function<Offset(const BucketId&)> read_before;

 private:
  friend class Transactions;

  Transactions& owner_;
  const int64_t id_;
  const Bucket::Hold files_;
  Staging staging_;
  std::optional<std::string> prepared_;  // The value of its marker, once it has been resumed.
  bool needs_files_ = false;             // Whether they are needed after it has gone.
};

// Commits transactions, and reads tables between them. It is the same on a single node and in a
// cluster; docs/architecture.md describes the protocol. Thread-safe.
//
// A commit is synced whatever log.durability says. One that fails with kUnfinished has happened,
// and its rows appear once their buckets take them. After kIo it may have happened or not.
class Transactions {
 public:
  static constexpr std::string_view kPreparedPrefix = "prepared/";
  // How often expired markers are looked for, in the time that a label is kept.
  static constexpr int kSweepsForLabel = 8;

  // The arguments outlive it.
  Transactions(LocalStore& store, Peers& peers, Tables& tables);
  ~Transactions();

  // Call it before the others. It finishes what a crash has left, as far as this node alone can.
  Status Recover();
  // Without its threads, a test calls Maintain() and Sweep() itself.
  void StartBackground();
  void StopBackground();
  // Finishes and settles what it can, and lets the logs expire as far as that allows.
  Status Maintain();
  // Fails with kBusy if a commit log that this node leads has a record that is not finished.
  Status CheckFinished();
  // Removes the markers that have expired, and the files that no transaction needs.
  Status Sweep();

  Result<std::unique_ptr<Transaction>> Begin();
  // Creates the partitions that are missing. Returns once readers see the rows.
  Status Commit(Transaction& transaction);
  // In a transaction of their own.
  Status CommitMarkers(std::vector<Marker> markers, std::vector<Marker> expected = {});
  // Makes the transaction durable without committing it, and sets its markers now. Until `expiry`
  // it can be resumed on any node, after a restart too.
  Status Prepare(Transaction& transaction, Timestamp expiry);
  // Null if none is prepared with that id, and kBusy while another thread has it. If several nodes
  // resume one, the commit or abort of all but the first fails with kConflict.
  Result<std::unique_ptr<Transaction>> Resume(int64_t id);
  // Sets the markers of a prepared transaction, and forgets its parts.
  Status Abort(Transaction& transaction);

  // Takes a job from whichever node has run it. Returns what its transactions are to expect, so
  // that they fail once another has claimed it.
  Result<std::vector<Marker>> Claim(std::string_view job);
  // Removes what that has stored, which fails those transactions too. It works on a full disk.
  Status Unclaim(std::string_view job, std::vector<Marker> expected = {});
  // Readers see all rows of the transaction that has set it. One that has expired is found until
  // it has been removed.
  Result<std::optional<std::string>> FindMarker(std::string_view key);

  // Views that have every acknowledged row, and all or none of each transaction. A time beyond a
  // table's history is kInvalidTimestamp, with the oldest that can be read.
  Result<std::vector<TableView>> ViewTables(std::span<const ViewRequest> requests);
  // Waits until every transaction that may be committed by now is in the table's logs.
  Status Drain(const TableInfo& table);

  // Whether upserts to the table should wait, for a commit that rests on its stored rows.
  [[nodiscard]] bool Fenced(TableId table) const;
  [[nodiscard]] bool AnyFenced() const;
  // Waits for the commits that have begun at this node. None begins while it is held.
  std::unique_lock<std::shared_mutex> Pause();
  // The paths of this node's files of two-phase transactions that are open.
  Result<std::vector<std::string>> FilesOfPrepared();

 private:
  friend class Transaction;
  struct Roles;

  std::shared_lock<std::shared_mutex> EnterCommit();
  Status Decide(Transaction& transaction, bool commit);
  Status RemoveMarkers(std::vector<Marker> removals, std::vector<Marker> expected);

  LocalStore& store_;
  Peers& peers_;
  Tables& tables_;
  const std::unique_ptr<Roles> roles_;
  Mutex entering_;  // Held to wait for the next, so that commits cannot starve Pause().
  SharedMutex committing_;
  Mutex mutex_;
  std::set<int64_t> open_ GUARDED_BY(mutex_);
};

}  // namespace freshet
