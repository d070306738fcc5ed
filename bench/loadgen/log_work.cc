#include <vector>

#include "loadgen/events.h"
#include "loadgen/remote_table.h"
#include "loadgen/retry.h"
#include "loadgen/work.h"

namespace freshet::loadgen {
namespace {

// About 40 MB, which is what a client may have in flight: five batches of 2 MB for each bucket.
constexpr size_t kWindow = 256;
constexpr int32_t kScatteredBuckets = 100;

// The distinct batches that appends cycle through.
class ReadyBatches {
 public:
  ReadyBatches() {
    batches_.reserve(kCount);
    for (int64_t i = 0; i < kCount; ++i) batches_.emplace_back(i * kRowsPerBatch, kRowsPerBatch);
  }

  [[nodiscard]] const LogBatch& For(int32_t bucket, int64_t sequence) const {
    return batches_[((sequence * 7) + bucket) % kCount];
  }

 private:
  static constexpr int64_t kCount = 64;

  std::vector<LogBatch> batches_;
};

Result<RemoteTable> OpenLog(const Options& options) {
  return RemoteTable::Open(options.port, options.table, EventTable(false, options.buckets));
}

Status CheckCount(RemoteTable& table, int64_t expected) {
  const int64_t count = TRY(table.CountRecords());
  if (count == expected) return {};
  return Fail(Errc::kDamaged, "the table has {} rows, not {}", count, expected);
}

// Sends `count` requests, in which the first `buckets` buckets each get their next batch.
Status Produce(RemoteTable& table, int32_t buckets, size_t count, size_t window,
               const std::function<const LogBatch&(int32_t bucket, int32_t sequence)>& batch) {
  const int64_t writer = TRY(table.NewWriter());
  auto request = table.WriteTo<pb::ProduceLogRequest>(buckets);
  pb::WriteResponse reply;
  const auto fill = [&](size_t number) -> const pb::ProduceLogRequest& {
    const auto sequence = static_cast<int32_t>(number);
    for (auto& bucket : *request.mutable_buckets()) {
      batch(bucket.bucket_id(), sequence).CopyTo(*bucket.mutable_records(), {writer, sequence});
    }
    return request;
  };
  return table.Pipeline<pb::ProduceLogRequest>(ApiKey::kProduceLog, count, window, fill, reply,
                                               [&](size_t) { return CheckWritten(reply); });
}

}  // namespace

Result<Figures> FirstWrite(const Options& options) {
  const LogBatch row(0, 1);
  return Measure([&]() -> Status {
    RemoteTable table = TRY(OpenLog(options));
    // A bucket has its leader before a majority of its replicas are in sync.
    return RetryWhileStarting([&] {
      return Produce(table, 1, 1, 1, [&](int32_t, int32_t) -> const LogBatch& { return row; });
    });
  });
}

Result<Figures> Create(const Options& options) {
  return Measure([&] { return OpenLog(options).transform([](const RemoteTable&) {}); });
}

Result<Figures> Scatter(const Options& options) {
  const LogBatch row(0, 1);
  RemoteTable table = TRY(OpenLog(options));
  const int64_t before = TRY(table.CountRecords());
  const int64_t requests = options.rows / kScatteredBuckets;
  Figures figures = TRY(Measure([&] {
    return Produce(table, kScatteredBuckets, requests, 1,
                   [&](int32_t, int32_t) -> const LogBatch& { return row; });
  }));
  TRY(CheckCount(table, before + options.rows));
  figures["requests"] = static_cast<double>(requests);
  return figures;
}

Result<Figures> Append(const Options& options) {
  const ReadyBatches batches;
  RemoteTable table = TRY(OpenLog(options));
  const size_t requests = options.rows / kRowsPerBatch / options.buckets;
  Figures figures = TRY(Measure([&] {
    return Produce(table, options.buckets, requests, kWindow,
                   std::bind_front(&ReadyBatches::For, &batches));
  }));
  TRY(CheckCount(table, options.rows));
  figures["bytes_per_row"] =
      static_cast<double>(batches.For(0, 0).records().size()) / kRowsPerBatch;
  return figures;
}

Result<Figures> Fetch(const Options& options) {
  // Decoding every projected batch would make this program the limit.
  constexpr int64_t kDecodeEvery = 101;
  const ReadyBatches batches;
  RemoteTable table = TRY(OpenLog(options));
  const int64_t held = TRY(table.CountRecords());
  if (held == 0 || options.rows % held != 0) {
    return Fail(Errc::kInvalidConfig, "--rows must be a multiple of the table's {}", held);
  }
  int64_t rows = 0;
  const auto check = [&](int32_t bucket, const BatchHeader& header, std::string_view batch) {
    const int64_t sequence = std::to_underlying(header.base) / kRowsPerBatch;
    const LogBatch& sent = batches.For(bucket, sequence);
    const std::string_view records = batch.substr(header.records_position());
    rows += header.record_count;
    const bool same = options.project ? sequence % kDecodeEvery != 0 || sent.ProjectsTo(records)
                                      : sent.records() == records;
    return same ? Status{} : Fail(Errc::kDamaged, "batch {} is not what was sent", sequence);
  };
  const auto columns = options.project ? std::span(kProjectedColumns) : std::span<const int32_t>();
  return Measure([&]() -> Status {
    std::vector<Offset> offsets;
    while (rows < options.rows) {
      if (rows % held == 0) offsets.assign(options.buckets, Offset{0});
      TRY(table.Fetch(offsets, columns, options.max_wait_ms, check));
    }
    return {};
  });
}

}  // namespace freshet::loadgen
