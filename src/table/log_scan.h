#pragma once

#include <optional>
#include <string>

#include "format/predicate.h"
#include "format/projection.h"
#include "table/bucket.h"

// Reads of a bucket that do more than hand out a range of its log.
namespace freshet {

struct ScanOptions {
  Projection* projection = nullptr;
  const Predicate* filter = nullptr;
  std::span<const Field> filter_columns;  // Those that the filter has the positions of.
  uint64_t max_bytes = 0;
  // Whether to give one batch even if it is larger than `max_bytes`.
  bool at_least_one = false;
  // A projection or a filter reads parts of a batch, which the client cannot compare with its CRC.
  // Batches from before this time are read whole, and checked here.
  Timestamp verify_before;
};

// Batches as a range of a file if they go out as they are stored, or else as bytes.
struct ScanResult {
  [[nodiscard]] uint64_t size() const { return stored.size() + built.size(); }

  LogSlice stored;
  std::string built;
  // Where the next scan should start, if the filter has passed over the last batches.
  std::optional<Offset> filtered_end;
  Offset end{};  // After the last batch that was given or passed over.
};

Result<ScanResult> ScanLog(Bucket& bucket, Offset from, const ScanOptions& options);

// For a log table, the batches that hold its last `limit` rows. For a primary-key table, its first
// `limit` rows in key order as a batch of values. More than `max_bytes` is kTooLarge.
Result<std::string> LimitScan(Bucket& bucket, int32_t limit, uint64_t max_bytes);

}  // namespace freshet
