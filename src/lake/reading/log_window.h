#pragma once

#include "lake/reading/lake_state.h"
#include "lake/rows/dead_rows.h"
#include "table/bucket_reader.h"

namespace freshet {

struct LogWindow {
  std::string batches;  // At least one.
  Offset end{};
};

// One bucket of a log table, in whichever files and order its rows are. Its public calls take and
// give the offsets of the bucket's log.
class LakeBucket {
 public:
  // The state outlives it.
  static Result<LakeBucket> Of(const Catalog& catalog, const LakeState& state,
                               const BucketReader& bucket);

  // As many of the first of these offsets as fit about `max_bytes` before they are compressed.
  [[nodiscard]] Result<LogWindow> Read(const Table& table, OffsetRange offsets,
                                       size_t max_bytes) const;
  [[nodiscard]] Result<Offset> FindTime(Timestamp time, Offset end) const;

 private:
  LakeBucket(const LakeState& state, int32_t bucket, int64_t base)
      : state_(&state), bucket_(bucket), base_(base) {}
  // Visits the bucket's rows of these offsets, which `visit` may narrow.
  Status Visit(const Columns& columns, const OffsetRange& offsets,
               const std::function<Status(const Batch&)>& visit) const;

  const LakeState* state_;
  int32_t bucket_;
  int64_t base_;  // What the lake adds to the log's offsets.
  Files files_;
  DeadRows dead_;
};

}  // namespace freshet
