#pragma once

#include <map>
#include <vector>

#include "base/ids.h"
#include "base/mutex.h"

namespace freshet {

// How much of each bucket's log the lake holds. Thread-safe.
class TieredOffsets {
 public:
  // By the buckets' owner, and then their index.
  using Ends = std::map<int64_t, std::vector<Offset>>;

  [[nodiscard]] Offset Of(const BucketId& bucket) const {
    const ReadLock lock(mutex_);
    const auto table = tables_.find(bucket.table);
    if (table == tables_.end()) return {};
    const auto owner = table->second.find(bucket.storage().owner);
    return owner != table->second.end() && bucket.index < std::ssize(owner->second)
               ? owner->second[bucket.index]
               : Offset{};
  }

  void Set(TableId table, Ends ends) {
    const WriteLock lock(mutex_);
    tables_.erase(table);
    if (!ends.empty()) tables_[table] = std::move(ends);
  }

 private:
  mutable SharedMutex mutex_;
  std::map<TableId, Ends> tables_ GUARDED_BY(mutex_);
};

}  // namespace freshet
