#pragma once

#include <optional>
#include <span>

#include "base/mutex.h"
#include "rowset/rowset.h"
#include "table/local_store.h"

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
  mutable Mutex mutex_;
  mutable std::map<bool, OffsetSet> hidden_ GUARDED_BY(mutex_);
};

struct TableView {
  std::shared_ptr<const Table> table;
  std::vector<std::shared_ptr<const BucketView>> buckets;
};

struct ViewRequest {
  std::shared_ptr<const TableInfo> table;
  std::optional<Timestamp> at;  // Or else now.
  bool log_only = false;        // The view then has no path, and the whole log as its tail.
};

// A view of one of this node's buckets, whose end is yet to be chosen. It keeps all that any end
// from now on needs. Not thread-safe.
class PendingView {
 public:
  // `store` outlives it.
  static Result<PendingView> Begin(LocalStore& store, std::shared_ptr<Bucket> bucket,
                                   ViewRequest request);

  // `end` is committed, and no less than what was committed at Begin(). The view lacks its
  // partition's values. A time beyond the table's history is kInvalidTimestamp.
  Result<std::shared_ptr<BucketView>> Finish(Offset end) &&;

 private:
  PendingView(LocalStore& store, std::shared_ptr<Bucket> bucket, ViewRequest request)
      : store_(store), bucket_(std::move(bucket)), request_(std::move(request)) {}

  Status FindPath(BucketView& view);

  LocalStore& store_;
  std::shared_ptr<Bucket> bucket_;
  ViewRequest request_;
  std::shared_ptr<std::atomic<Offset>> pin_;
  std::shared_ptr<const VersionGraph> graph_;
  Offset log_start_{};
  std::unique_ptr<RowCursor> index_;  // If that is the better way to the rows.
};

// Fails with kInvalidTimestamp, and the oldest time that can be read, for one beyond the history.
Status CheckTime(const ViewRequest& request, Timestamp now);
// Fails if a rowset lacks the rows of batches that could not be decoded, unless the table allows
// it.
Status CheckNothingSetAside(const TableView& view);

}  // namespace freshet
