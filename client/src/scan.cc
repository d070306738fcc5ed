#include "fluss/scan.hpp"

#include "access.h"
#include "bounded_scan.h"
#include "format/arrow_interface.h"
#include "log_scan.h"

namespace fluss {
namespace {

using namespace freshet::client;

Outcome<RowDecoder> Decoder(const std::shared_ptr<const OpenTable>& table,
                            std::span<const size_t> indexes, std::span<const std::string> names) {
  return RowDecoder(table, TRY(table->Resolve(indexes, names)));
}

Done OpenLog(Outcome<RowDecoder> decoder, bool limited, bool arrow, LogScanner& out) {
  if (limited) return Refused("a log scanner has no limit; use CreateBucketBatchScanner()");
  out = Access::Make<LogScanner>(std::make_shared<LogScan>(TRY(std::move(decoder)), arrow));
  return {};
}

// False at the end.
Outcome<bool> AddNext(BoundedScan& scan, ArrowRecordBatches& out) {
  const auto rows = TRY(scan.Next());
  if (rows)
    out.batches.push_back(std::make_unique<ArrowRecordBatch>(detail::Run{rows, 0, rows->count}));
  return rows != nullptr;
}

}  // namespace

void ArrowRecordBatch::Export(ArrowSchema* schema, ArrowArray* array) const {
  if (!Available()) throw std::logic_error("the batch has been moved from");
  ExportArrow(*run_.rows->arrow(), run_.begin, run_.end, run_.rows, *schema, *array);
}

int64_t ArrowRecordBatch::GetTableId() const {
  return Available() ? run_.rows->bucket.table_id : 0;
}
int32_t ArrowRecordBatch::GetBucketId() const {
  return Available() ? run_.rows->bucket.bucket_id : -1;
}
int64_t ArrowRecordBatch::GetPartitionId() const {
  return Available() ? run_.rows->bucket.partition_id.value_or(-1) : -1;
}
int64_t ArrowRecordBatch::GetBaseOffset() const {
  return Available() ? run_.rows->base_offset + static_cast<int64_t>(run_.begin) : -1;
}

Result LogScanner::Subscribe(int32_t bucket_id, int64_t start_offset) {
  return Subscribe({{bucket_id, start_offset}});
}

Result LogScanner::Subscribe(const std::vector<BucketSubscription>& bucket_offsets) {
  return Guard(state_, [&](LogScan& scan) {
    std::vector<LogScan::Start> starts;
    starts.reserve(bucket_offsets.size());
    for (const auto& [bucket, offset] : bucket_offsets)
      starts.push_back({std::nullopt, bucket, offset});
    return scan.Subscribe(starts);
  });
}

Result LogScanner::SubscribePartitionBuckets(int64_t partition_id, int32_t bucket_id,
                                             int64_t start_offset) {
  return SubscribePartitionBuckets({{partition_id, bucket_id, start_offset}});
}

Result LogScanner::SubscribePartitionBuckets(
    const std::vector<PartitionBucketSubscription>& subscriptions) {
  return Guard(state_, [&](LogScan& scan) {
    std::vector<LogScan::Start> starts;
    starts.reserve(subscriptions.size());
    for (const auto& [partition, bucket, offset] : subscriptions)
      starts.push_back({partition, bucket, offset});
    return scan.Subscribe(starts);
  });
}

Result LogScanner::Unsubscribe(int32_t bucket_id) {
  return Guard(state_, [&](LogScan& scan) { return scan.Unsubscribe(std::nullopt, bucket_id); });
}

Result LogScanner::UnsubscribePartition(int64_t partition_id, int32_t bucket_id) {
  return Guard(state_, [&](LogScan& scan) { return scan.Unsubscribe(partition_id, bucket_id); });
}

Result LogScanner::Poll(int64_t timeout_ms, ScanRecords& out) {
  out.runs_.clear();
  return Guard(state_, [&](LogScan& scan) -> Done {
    if (scan.arrow()) return Refused("this scanner gives Arrow batches; use PollRecordBatch()");
    out.runs_ = TRY(scan.Poll(timeout_ms));
    return {};
  });
}

Result LogScanner::PollRecordBatch(int64_t timeout_ms, ArrowRecordBatches& out) {
  out.batches.clear();
  return Guard(state_, [&](LogScan& scan) -> Done {
    if (!scan.arrow()) return Refused("this scanner gives records; use Poll()");
    for (detail::Run& run : TRY(scan.Poll(timeout_ms))) {
      out.batches.push_back(std::make_unique<ArrowRecordBatch>(std::move(run)));
    }
    return {};
  });
}

Result BatchScanner::NextBatch(ArrowRecordBatches& out) {
  out.batches.clear();
  return Guard(state_,
               [&](BoundedScan& scan) { return AddNext(scan, out).transform([](bool) {}); });
}

Result BatchScanner::CollectAllBatches(ArrowRecordBatches& out) {
  out.batches.clear();
  return Guard(state_, [&](BoundedScan& scan) -> Done {
    for (bool more = true; more;) more = TRY(AddNext(scan, out));
    return {};
  });
}

TableScan& TableScan::ProjectByIndex(std::vector<size_t> column_indices) {
  indexes_ = std::move(column_indices);
  names_.clear();
  return *this;
}

TableScan& TableScan::ProjectByName(std::vector<std::string> column_names) {
  names_ = std::move(column_names);
  indexes_.clear();
  return *this;
}

TableScan& TableScan::Limit(int32_t row_number) {
  limit_ = row_number;
  return *this;
}

Result TableScan::CreateLogScanner(LogScanner& out) {
  return Guard(state_, [&](const OpenTable&) {
    return OpenLog(Decoder(state_, indexes_, names_), limit_.has_value(), false, out);
  });
}

Result TableScan::CreateRecordBatchLogScanner(LogScanner& out) {
  return Guard(state_, [&](const OpenTable& table) -> Done {
    if (table.info.has_primary_key) {
      return Refused("{} has a primary key; read its changes with CreateLogScanner()",
                     table.name());
    }
    return OpenLog(Decoder(state_, indexes_, names_), limit_.has_value(), true, out);
  });
}

Result TableScan::CreateBucketBatchScanner(const TableBucket& bucket, BatchScanner& out) {
  return Guard(state_, [&](const OpenTable& table) -> Done {
    if (bucket.table_id != table.info.table_id) {
      return Refused("{} has the id {}, not {}", table.name(), table.info.table_id,
                     bucket.table_id);
    }
    if (limit_ && *limit_ <= 0) return Refused("the limit must be more than 0, not {}", *limit_);
    if (!table.info.has_primary_key &&
        (!limit_ || table.format().log_format != freshet::LogFormat::kArrow)) {
      return Refused("a batch scan of a log table needs a limit, and a log in Arrow's format");
    }
    Placement placement = TRY(table.Place(bucket.partition_id));
    TRY(placement.CheckBucket(bucket.bucket_id));
    RowDecoder decoder = TRY(Decoder(state_, indexes_, names_));
    out.state_ = std::make_shared<BoundedScan>(std::move(decoder), std::move(placement),
                                               bucket.bucket_id, limit_);
    out.bucket_ = bucket;
    return {};
  });
}

}  // namespace fluss
