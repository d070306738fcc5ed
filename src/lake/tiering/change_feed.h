#pragma once

#include <set>

#include "lake/rows/batches.h"
#include "lake/tiering/job.h"
#include "transaction/change_cursor.h"
#include "transaction/transactions.h"

namespace freshet {

// The rows of one round, from a cut that no transaction straddles and that is on disk. They stay
// readable while it exists. Its calls are those of a Coordinator. Not thread-safe.
class ChangeFeed {
 public:
  // The references outlive it, but for `job`.
  ChangeFeed(const Catalog& catalog, Tables& tables, Transactions& transactions, const Job& job);

  Result<RoundPlan> Begin(const Progress& held, bool every_change);
  Result<OffsetSet> Open(size_t piece);
  Result<Batch> Next(size_t piece);

 private:
  struct Piece {
    std::shared_ptr<const BucketView> view;
    Offset begin{};
    int64_t lake_base = 0;  // What the lake adds to its offsets.
  };

  // Whether a bucket's log no longer has all that the lake lacks.
  [[nodiscard]] Result<bool> HasGap(BucketReader& bucket, Offset held) const;
  // Completes a plan that has its pieces with what has become of the table's partitions.
  Status PlanPartitions(const Progress& held, const std::set<int64_t>& restarted, RoundPlan& plan);

  const Catalog& catalog_;
  Tables& tables_;
  Transactions& transactions_;
  const Job job_;
  const Table table_;
  const RowShape shape_;
  const Columns added_;  // The columns that follow the table's own.
  bool every_change_ = false;
  std::vector<Piece> pieces_;
  std::map<size_t, ChangeCursor> open_;  // By piece, until its end.
};

}  // namespace freshet
