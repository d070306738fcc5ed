#pragma once

#include <map>

#include "base/mutex.h"
#include "catalog/catalog.h"
#include "lake/tiering/job.h"
#include "table/tiered_offsets.h"

namespace freshet {

// What the server last heard of a lake table. The lake itself may be further.
struct TieringRecord {
  Progress progress;
  int64_t version = 0;
  int64_t snapshot = -1;
  Timestamp time;  // When the progress last changed.
  // Only a record of version 1 has this: whether a round has found a partition gone.
  std::optional<bool> had_departures;
};

// Keeps those records durably, and tells the buckets how much of their logs they may release.
// Thread-safe.
class TieringRecords {
 public:
  // The arguments outlive it. Without `tiered` it tells the buckets nothing.
  TieringRecords(SharedStore& store, const Catalog& catalog, TieredOffsets* tiered)
      : store_(store), catalog_(catalog), tiered_(tiered) {}
  // With `only`, it may lack the records of other tables.
  Status Load(std::optional<TableId> only = std::nullopt);

  // Empty unless the table has been tiered to its present lake table.
  [[nodiscard]] TieringRecord Of(const TableInfo& table) const;
  // `may_set` is asked with no other change of the store between its answer and the commit.
  Status Set(const TableInfo& table, const TieringRecord& record,
             const std::function<Status()>& may_set);
  // Stores the record as it is, in the newest version. Any node may call it.
  Status Upgrade(const TableInfo& table);
  // For a table that starts a new lake table, or is gone.
  Status Forget(TableId table);
  Status ForgetDropped();

 private:
  Status Absorb(std::span<const MetaStore::Change> changes);

  SharedStore& store_;
  const Catalog& catalog_;
  TieredOffsets* const tiered_;
  mutable Mutex mutex_;
  std::map<TableId, TieringRecord> records_ GUARDED_BY(mutex_);
  SharedStore::Following following_;
};

// The name under which a node of a cluster has the tiering of a table.
constexpr std::string_view kTieringJobs = "tiering/";
inline std::string TieringJob(TableId table) { return fmt::format("{}{}", kTieringJobs, table); }

}  // namespace freshet
