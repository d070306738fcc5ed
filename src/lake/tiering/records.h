#pragma once

#include <map>
#include <mutex>

#include "lake/tiering/job.h"
#include "table/node.h"

namespace freshet {

// What the server last heard of a lake table. The lake itself may be further.
struct TieringRecord {
  Progress progress;
  int64_t version = 0;
  int64_t snapshot = -1;
  Timestamp time;             // When the progress last changed.
  bool has_departed = false;  // Whether the lake may have partitions that the table no longer has.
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
