#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fluss/handle.hpp"
#include "fluss/records.hpp"
#include "fluss/result.hpp"

struct ArrowArray;
struct ArrowSchema;
namespace arrow {
class RecordBatch;
}
namespace freshet::client {
class BoundedScan;
class LogScan;
class OpenTable;
}  // namespace freshet::client

namespace fluss {

// A subscription from here starts at the oldest record that the log still has.
constexpr int64_t EARLIEST_OFFSET = -2;
// For a primary-key table: the rows as they are at one moment, and then every change after it.
constexpr int64_t SNAPSHOT_OFFSET = -100;

// Rows of one bucket in Arrow's layout.
class ArrowRecordBatch {
 public:
  explicit ArrowRecordBatch(detail::Run run) : run_(std::move(run)) {}

  // Both share the batch's buffers. The first needs Arrow's C++ library, and the second fills in
  // the structures of its C data interface, which the caller releases.
  std::shared_ptr<arrow::RecordBatch> GetArrowRecordBatch() const;
  void Export(ArrowSchema* schema, ArrowArray* array) const;

  bool Available() const { return run_.rows != nullptr; }
  int64_t NumRows() const { return static_cast<int64_t>(run_.end - run_.begin); }
  int64_t GetTableId() const;
  // -1 for a table without partitions.
  int64_t GetPartitionId() const;
  int32_t GetBucketId() const;
  int64_t GetBaseOffset() const;
  int64_t GetLastOffset() const { return GetBaseOffset() + NumRows() - 1; }

 private:
  detail::Run run_;
};

struct ArrowRecordBatches {
  std::vector<std::unique_ptr<ArrowRecordBatch>> batches;

  size_t Size() const { return batches.size(); }
  bool Empty() const { return batches.empty(); }
  const std::unique_ptr<ArrowRecordBatch>& operator[](size_t idx) const { return batches.at(idx); }
  auto begin() const { return batches.cbegin(); }
  auto end() const { return batches.cend(); }
};

struct BucketSubscription {
  int32_t bucket_id;
  int64_t offset;
};

struct PartitionBucketSubscription {
  int64_t partition_id;
  int32_t bucket_id;
  int64_t offset;
};

// Follows buckets of a table. For one thread at a time.
//
// Subscribing to a bucket again moves it to the new offset. A list is taken whole or not at all.
class LogScanner : public detail::Handle<freshet::client::LogScan> {
 public:
  Result Subscribe(int32_t bucket_id, int64_t start_offset);
  Result Subscribe(const std::vector<BucketSubscription>& bucket_offsets);
  Result Unsubscribe(int32_t bucket_id);

  Result SubscribePartitionBuckets(int64_t partition_id, int32_t bucket_id, int64_t start_offset);
  Result SubscribePartitionBuckets(const std::vector<PartitionBucketSubscription>& subscriptions);
  Result UnsubscribePartition(int64_t partition_id, int32_t bucket_id);

  // Both wait until there are records, and succeed with none once the time is up. A failure
  // concerns the bucket that it names; the others go on at the next poll.
  Result Poll(int64_t timeout_ms, ScanRecords& out);
  Result PollRecordBatch(int64_t timeout_ms, ArrowRecordBatches& out);
};

// Reads one bucket once. For one thread at a time.
class BatchScanner : public detail::Handle<freshet::client::BoundedScan> {
 public:
  const TableBucket& Bucket() const { return bucket_; }

  // Gives one batch, or none at the end.
  Result NextBatch(ArrowRecordBatches& out);
  Result CollectAllBatches(ArrowRecordBatches& out);

 private:
  friend class TableScan;

  TableBucket bucket_;
};

// The choices for a scanner. Projected columns come in the order in which they are named.
class TableScan : public detail::Handle<const freshet::client::OpenTable> {
 public:
  TableScan& ProjectByIndex(std::vector<size_t> column_indices);
  TableScan& ProjectByName(std::vector<std::string> column_names);
  // Only for CreateBucketBatchScanner().
  TableScan& Limit(int32_t row_number);

  // For a log table's rows, or a primary-key table's changes.
  Result CreateLogScanner(LogScanner& out);
  // For log tables only, since an Arrow batch has no place for the kind of each change.
  Result CreateRecordBatchLogScanner(LogScanner& out);
  // With a limit: an Arrow log's last rows, or a primary-key table's first. Without one: a snapshot
  // of a primary-key table's rows.
  Result CreateBucketBatchScanner(const TableBucket& bucket, BatchScanner& out);

 private:
  std::vector<size_t> indexes_;
  std::vector<std::string> names_;
  std::optional<int32_t> limit_;
};

}  // namespace fluss
