#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "table/markers.h"
#include "table/storage.h"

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
  friend class LocalTransactions;

  Transactions& owner_;
  int64_t id_;
  Staging staging_;
  bool prepared_ = false;
  bool keep_file_ = false;
  bool markers_staged_ = false;
};

// Commits transactions. Thread-safe.
//
// A commit is synced whatever log.durability says. One that fails with kUnfinished has happened,
// and its rows appear once their buckets take them. After kIo it may have happened or not.
class Transactions {
 public:
  static constexpr std::string_view kPreparedPrefix = "prepared/";
  // The marker that says from which commit record on there may be work left.
  static constexpr auto kSettledKey = "settled";

  // `storage` outlives it.
  explicit Transactions(Storage& storage)
      : storage_(storage), folder_(storage.settings.data_dir + "/staged") {}
  virtual ~Transactions() = default;

  Result<std::unique_ptr<Transaction>> Begin();
  // Creates the partitions that are missing. Returns once readers see the rows.
  Status Commit(Transaction& transaction);
  // In a transaction of their own.
  Status CommitMarkers(std::vector<Marker> markers, std::vector<Marker> expected = {});
  // Makes the transaction durable without committing it, and sets its markers now. Until `expiry`
  // it can be resumed, after a restart too.
  virtual Status Prepare(Transaction& transaction, Timestamp expiry) = 0;
  // Null if none is prepared with that id, and kBusy while another thread has it.
  virtual Result<std::unique_ptr<Transaction>> Resume(int64_t id) = 0;
  // Sets the markers of a prepared transaction, and forgets its parts.
  virtual Status Abort(Transaction& transaction) = 0;

  // Takes a job from whichever node has run it. Returns what its transactions are to expect, so
  // that they fail once another has claimed it.
  Result<std::vector<Marker>> Claim(std::string_view job);
  // Removes what that has stored, when it is committed.
  [[nodiscard]] static Marker Unclaim(std::string_view job);

  // Calls `cut` while no transaction is partly in these tables' logs. It may call it again.
  virtual Status Between(std::vector<TableId> tables, const std::function<Status()>& cut) = 0;
  // Fails with kBusy while the markers may lack those of a committed transaction.
  [[nodiscard]] virtual Status CheckFinished() const = 0;
  // One that has expired is found until it has been removed.
  [[nodiscard]] virtual Result<std::optional<std::string>> FindMarker(std::string_view key) = 0;

  // What recovery after a crash or a failover may look at: the commit records from that offset, and
  // what was written to any log from that time.
  struct Unsettled {
    Offset records{};
    Timestamp time;
  };
  // Only one thread may call it.
  virtual Unsettled Settle() = 0;

 protected:
  friend class Transaction;

  [[nodiscard]] static std::string PreparedKey(int64_t id) {
    return fmt::format("{}{}", kPreparedPrefix, id);
  }
  // One attempt. It is repeated if it fails with kPartitionMissing, and has then committed nothing.
  virtual Status TryToCommit(Transaction& transaction) = 0;
  // The bucket of each target. It creates the partitions that are missing, and waits for those that
  // are expiring.
  Result<std::vector<BucketId>> Locate(std::span<const Target> targets);

  Storage& storage_;
  const std::string folder_;
  mutable std::mutex mutex_;
  std::set<int64_t> open_;

 private:
  Result<std::vector<BucketId>> LocateOnce(std::span<const Target> targets);
};

// For a transaction that has its turn. Fails with kPartitionMissing if the bucket's partition has
// gone or begun to expire since it was located.
Status CheckStillOpen(const Catalog& catalog, const BucketId& bucket);
// Fails with kConflict unless each key of the batch has a row from before that offset.
Status CheckUnchanged(class Bucket& bucket, std::string_view batch, Offset read_before);

}  // namespace freshet
