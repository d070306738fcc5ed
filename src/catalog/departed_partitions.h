#pragma once

#include <map>
#include <string>
#include <vector>

#include "catalog/entries.h"
#include "catalog/meta_store.h"

namespace freshet {

// The partitions that a tiered table no longer has, but whose rows its lake table may hold.
//
// Late rows make an expired partition again, with a new id and with logs that start at offset 0. In
// the lake their offsets are raised above those of the rows that are already there.
struct DepartedPartitions {
  struct Entry {
    PartitionInfo partition;
    OffsetRange offsets;  // In the lake. Earlier partitions of its name have the offsets before.
  };

  // What the lake adds to the offsets of a partition, which is live or the last to have expired.
  [[nodiscard]] Offset LakeBase(const PartitionInfo& partition) const;

  // These add to the changes of a commit, whose outcome Absorb() is then given.
  // `rows` is the most that one of its buckets has given to the lake.
  void Expire(const PartitionInfo& partition, int64_t rows,
              std::vector<MetaStore::Change>& changes) const;
  // `partition` has a new id, which stands for the drop.
  void Drop(const PartitionInfo& partition, std::vector<MetaStore::Change>& changes) const;
  void ForgetDrops(PartitionId last, std::vector<MetaStore::Change>& changes) const;
  void ForgetAll(std::vector<MetaStore::Change>& changes) const;

  // The table whose entry has this key, if it is the key of one.
  static std::optional<TableId> TableOfKey(std::string_view key);
  Status Absorb(const MetaStore::Change& change);

  // Both are by name. The rows of an expired partition are still the table's.
  std::map<std::string, Entry> expired;
  // The rows of a dropped one are not, and its entry stays until tiering has removed them.
  std::map<std::string, Entry> dropped;
};

}  // namespace freshet
