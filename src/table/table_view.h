#pragma once

#include <mutex>
#include <optional>
#include <span>

#include "rowset/rowset.h"
#include "table/any_bucket.h"

namespace freshet {

// One bucket's rows at one offset: a path of rowsets, and then the log's tail. They stay readable
// while it exists. Thread-safe.
struct BucketView {
  // The offsets of the rows on the path and in the tail that are superseded or have expired, and
  // of the path's deletes unless those are to be shown. It is worked out once.
  Result<const OffsetSet*> Hidden(bool with_deletes) const;

  std::shared_ptr<BucketReader> bucket;
  std::vector<std::string> partition;  // Its values.
  Offset first{};                      // Earlier rows have expired.
  std::vector<Rowset> path;
  OffsetRange tail;
  Bucket::Hold pin;

 private:
  mutable std::mutex mutex_;
  mutable std::map<bool, OffsetSet> hidden_;
};

struct TableView {
  std::shared_ptr<const Table> table;
  std::vector<std::shared_ptr<const BucketView>> buckets;  // Those that have been written.
};

struct ViewRequest {
  std::shared_ptr<const TableInfo> table;
  std::optional<Timestamp> at;  // Or else now.
};

// Views that have every acknowledged row, and all or none of each transaction. A time beyond a
// table's history is kInvalidTimestamp, with the oldest that can be read.
Result<std::vector<TableView>> ViewTables(Node& node, std::span<const ViewRequest> requests);

// Of one of this node's own, with no regard to transactions. It lacks its partition's values.
Result<std::shared_ptr<BucketView>> ViewBucket(Node& node, std::shared_ptr<Bucket> bucket,
                                               std::optional<Timestamp> at);

}  // namespace freshet
