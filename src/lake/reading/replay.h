#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "base/mutex.h"
#include "lake/tiering/open_tables.h"
#include "lake/tiering/records.h"
#include "table/row_keeper.h"
#include "transaction/change_reader.h"

namespace freshet {

// Gives subscribers the part of a log table's log that only the lake still has, as batches with the
// offsets and times that the rows had. Thread-safe.
class Replay final : public LogArchive {
 public:
  // The references outlive it. It reads about `buffer_bytes` at a time, on a thread that starts
  // with the first read.
  Replay(const Catalog& catalog, RowKeeper& row_keeper, size_t buffer_bytes,
         const TieringRecords& records, OpenTables& tables, std::stop_token stop)
      : catalog_(catalog),
        row_keeper_(row_keeper),
        buffer_bytes_(buffer_bytes),
        records_(records),
        tables_(tables),
        stop_(std::move(stop)) {}

  // Where the bucket's rows start for a subscriber, given its log's own start.
  static Offset Earliest(const BucketReader& bucket, Offset log_start);

  [[nodiscard]] bool Covers(const BucketReader& bucket) const override {
    return Earliest(bucket, Offset{INT64_MAX}) == Offset{};
  }
  Result<ScanResult> Read(const std::shared_ptr<BucketReader>& bucket, Offset from,
                          const ScanOptions& options,
                          const std::weak_ptr<Watcher>& watcher) override;
  // The first offset before `end` that was written at or after `time`, or else `end`. It waits for
  // the lake.
  Result<Offset> FindTime(const BucketReader& bucket, Timestamp time, Offset end);

 private:
  using Time = std::chrono::steady_clock::time_point;
  using Key = std::pair<StorageId, Offset>;

  // The batches from one offset on.
  struct Window {
    std::shared_ptr<BucketReader> bucket;
    std::shared_ptr<const Table> table;
    std::optional<Result<std::string>> batches;  // None until they have been read.
    Offset end{};
    Time used;
    std::vector<std::weak_ptr<Watcher>> watchers;
    std::unique_ptr<MemoryCharge> borrowed;
  };

  void Work();
  bool MakeRoom() REQUIRES(mutex_);

  const Catalog& catalog_;
  RowKeeper& row_keeper_;
  const size_t buffer_bytes_;
  const TieringRecords& records_;
  OpenTables& tables_;
  const std::stop_token stop_;
  Mutex mutex_;
  std::condition_variable_any asked_;
  std::map<Key, Window> windows_ GUARDED_BY(mutex_);
  std::deque<Key> queue_ GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace freshet
