#include "bounded_scan.h"

#include <algorithm>

#include "format/batch_records.h"
#include "format/kv_batch.h"

namespace freshet::client {

using fluss::detail::Run;

BoundedScan::BoundedScan(RowDecoder decoder, Placement placement, int32_t bucket,
                         std::optional<int32_t> limit)
    : decoder_(std::move(decoder)),
      placement_(std::move(placement)),
      bucket_(bucket),
      limit_(limit),
      snapshot_(decoder_, placement_, bucket) {}

Outcome<std::shared_ptr<Rows>> BoundedScan::Next() {
  if (done_) return nullptr;
  std::vector<Run> runs;
  if (limit_) {
    runs = TRY(decoder_.table().cluster().RetryAt(
        placement_, [&](Deadline deadline) { return ReadLimited(deadline); }));
  } else {
    const auto page = TRY(snapshot_.Next());
    runs.push_back({page, 0, page->count});
  }
  done_ = limit_ || snapshot_.done();
  auto rows = TRY(decoder_.Join(runs));
  rows->bucket = PublicBucket(placement_.Bucket(bucket_));
  return rows;
}

Outcome<std::vector<Run>> BoundedScan::ReadLimited(Deadline deadline) {
  const Endpoint leader = TRY(placement_.Leader(bucket_));
  const std::string reply = TRY(decoder_.table().cluster().Call(
      leader, LimitScan(placement_.Bucket(bucket_), *limit_), deadline));
  const std::string_view records = TRY(ReadLimitScan(reply));
  size_t wanted = *limit_;
  if (decoder_.table().info.has_primary_key) {
    const auto rows = TRY(decoder_.FromValues(TRY(SplitValueBatch(records))));
    return std::vector<Run>{{rows, 0, std::min(rows->count, wanted)}};
  }
  // The server sends whole batches, so the first may have more than is wanted.
  std::vector<Run> runs;
  for (auto batches = TRY(SplitBatches(records)); wanted > 0 && !batches.empty();
       batches.pop_back()) {
    const auto& [header, bytes] = batches.back();
    if (header.record_count == 0) continue;
    const auto rows = TRY(decoder_.FromLog(header, bytes, false));
    const size_t taken = std::min(rows->count, wanted);
    runs.push_back({rows, rows->count - taken, rows->count});
    wanted -= taken;
  }
  std::ranges::reverse(runs);
  return runs;
}

}  // namespace freshet::client
