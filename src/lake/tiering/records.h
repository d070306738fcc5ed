#pragma once

#include <map>
#include <mutex>

#include "lake/tiering/job.h"
#include "node/node.h"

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
  // The node outlives it.
  explicit TieringRecords(Node& node) : node_(node) {}
  Status Load();

  // Empty unless the table has been tiered to its present lake table.
  [[nodiscard]] TieringRecord Of(const TableInfo& table) const;
  Status Set(const TableInfo& table, const TieringRecord& record);
  // Stores the record as it is, in the newest version. Any node may call it.
  Status Upgrade(const TableInfo& table);
  // For a table that starts a new lake table, or is gone.
  Status Forget(TableId table);
  Status ForgetDropped();

 private:
  Status Absorb(std::span<const MetaStore::Change> changes);

  Node& node_;
  mutable std::mutex mutex_;
  std::map<TableId, TieringRecord> records_;
  SharedStore::Following following_;
};

// The name under which a node of a cluster has the tiering of a table.
inline std::string TieringJob(TableId table) { return fmt::format("tiering/{}", table); }

}  // namespace freshet
