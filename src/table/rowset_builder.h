#pragma once

#include <functional>
#include <stop_token>

#include "base/mutex.h"
#include "rowset/compaction_policy.h"
#include "table/rowset_store.h"

namespace freshet {

// Computes the rollups that accompany rowsets. Thread-safe.
class CompanionMaker {
 public:
  virtual ~CompanionMaker() = default;
  // The ids of a table's rollups, in order.
  [[nodiscard]] virtual std::vector<int64_t> RollupsOf(TableId table) const = 0;
  // Writes and syncs the companion, and returns its rows. kMalformed means that it never can.
  virtual Result<int64_t> Make(const std::shared_ptr<const Table>& table, const Rowset& rowset,
                               int64_t rollup) = 0;
};

// Turns logs into rowsets, compacts them, repairs them, and lets go of those that are past.
// Thread-safe. The calls that are given a `maker` also give rowsets their companions. A rowset that
// is written without one, as by a repair or a clone, gets them from the next such call.
class RowsetBuilder {
 public:
  using Capture = std::function<Result<std::unique_ptr<RowCursor>>(Bucket&)>;

  // The references outlive it.
  RowsetBuilder(Storage& storage, BucketMap& buckets, RowsetStore& store, Capture capture)
      : storage_(storage), buckets_(buckets), store_(store), capture_(std::move(capture)) {}

  // Does a step of what is due for each bucket, and returns whether there was any. One bucket's
  // failure does not stop the others.
  Result<bool> Run(CompanionMaker* maker = nullptr, const std::stop_token& stop = {});
  // Puts all that is synced into rowsets now, and compacts as far as `wanted` says.
  Status Compact(Bucket& bucket, Compaction wanted, CompanionMaker* maker = nullptr,
                 const std::stop_token& stop = {});
  // Replaces the bucket's rowsets in which damage has been found. It fails with kDamaged if nothing
  // on this server has the rows of one.
  Status Repair(Bucket& bucket, const std::stop_token& stop = {});
  // Adds a rowset that a clone has written. Unless it is to replace all, it must follow the live
  // ones.
  Status Adopt(Bucket& bucket, const Rowset& rowset, bool replace);
  // Removes all rowsets of a replica.
  Status Forget(StorageId bucket);

  // Fails with the reason if a table's rowsets or a rollup are left unbuilt for crashing the
  // server.
  Status CheckCrashes(const CompanionMaker* maker);

  // From where the bucket's log is needed for SQL, now or within its history.
  [[nodiscard]] Offset Needed(Bucket& bucket) const;
  // How many offsets of all logs no rowset covers.
  [[nodiscard]] int64_t lag() const { return lag_; }

 private:
  // The bools say whether it had anything to do.
  Status Expire(Bucket& bucket) REQUIRES(working_);
  Result<bool> Build(Bucket& bucket, bool at_once, CompanionMaker* maker) REQUIRES(working_);
  // Replaces all of a keyed bucket's rowsets. False if its keys are ahead of its synced log.
  Result<bool> BuildFromKeys(Bucket& bucket) REQUIRES(working_);
  Result<bool> Merge(Bucket& bucket, Compaction wanted, CompanionMaker* maker,
                     const std::stop_token& stop) REQUIRES(working_);
  Result<bool> Accompany(Bucket& bucket, CompanionMaker* maker) REQUIRES(working_);
  Status Replace(StorageId bucket, const std::vector<Rowset>& put) REQUIRES(working_);
  Status MakeCompanions(Bucket& bucket, Rowset& rowset, CompanionMaker* maker) REQUIRES(working_);

  // These are in rowset_repair.cc. The bools say whether it had the rows.
  void RepairIfDue(Bucket& bucket, const std::stop_token& stop) REQUIRES(working_);
  Status RepairDamaged(Bucket& bucket, const std::stop_token& stop) REQUIRES(working_);
  Status RepairOne(Bucket& bucket, const Rowset& rowset, const std::stop_token& stop)
      REQUIRES(working_);
  Result<bool> ReplaceDamaged(Bucket& bucket, const Rowset& rowset, const std::stop_token& stop)
      REQUIRES(working_);
  // For damage in a companion: copies the rows, which then get new companions.
  Result<bool> RebuildFromItself(Bucket& bucket, const Rowset& rowset) REQUIRES(working_);
  // Makes the stale rowsets that it was merged from live again, and takes the rest from the log.
  Result<bool> RebuildFromInputs(Bucket& bucket, const Rowset& rowset, const std::stop_token& stop)
      REQUIRES(working_);

  Storage& storage_;
  BucketMap& buckets_;
  RowsetStore& store_;
  Capture capture_;
  std::atomic<int64_t> lag_ = 0;

  Mutex working_;
  std::map<StorageId, Timestamp> failed_repairs_
      GUARDED_BY(working_);  // When each bucket's last repair failed.
};

// The first offset whose row SQL finds on this server.
Offset FirstKept(const Bucket& bucket, const VersionGraph& rowsets, Offset log_start);
// The bounds of the bucket's log. It fails with kBusy while a follower lacks the rows before them.
Result<OffsetRange> WholeBounds(Bucket& bucket, const VersionGraph& graph);
// Whether a follower must be given rows from before its log, before it can be in sync.
bool NeedsClone(const Bucket& bucket, const VersionGraph& rowsets);

}  // namespace freshet
