#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "lake/tiering/open_tables.h"
#include "lake/tiering/records.h"
#include "transaction/change_reader.h"

namespace freshet {

// Gives subscribers the part of a log table's log that only the lake still has, as batches with the
// offsets and times that the rows had. Thread-safe.
class Replay final : public LogArchive {
 public:
  // The references outlive it. Its thread starts with the first read.
  Replay(Node& node, const TieringRecords& records, OpenTables& tables, std::stop_token stop)
      : node_(node), records_(records), tables_(tables), stop_(std::move(stop)) {}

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
  // It needs `mutex_`.
  bool MakeRoom();

  Node& node_;
  const TieringRecords& records_;
  OpenTables& tables_;
  const std::stop_token stop_;
  std::mutex mutex_;
  std::condition_variable_any asked_;
  std::map<Key, Window> windows_;
  std::deque<Key> queue_;
  std::jthread thread_;
};

}  // namespace freshet
