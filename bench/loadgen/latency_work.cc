#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "loadgen/events.h"
#include "loadgen/remote_table.h"
#include "loadgen/work.h"

namespace freshet::loadgen {
namespace {

using Time = std::chrono::steady_clock::time_point;
using namespace std::chrono_literals;

// Row n goes to bucket n modulo the bucket count. It is sent when it is due, whether or not the
// rows before it have been acknowledged.
Status WriteRows(const Options& options, RemoteTable& table, std::vector<Time>& sent) {
  constexpr int64_t kUnreadReplies = 256;
  const LogBatch row(0, 1);
  const int64_t writer = TRY(table.NewWriter());
  auto request = table.WriteTo<pb::ProduceLogRequest>(1);
  auto& bucket = *request.mutable_buckets(0);
  pb::WriteResponse reply;
  const Time start = std::chrono::steady_clock::now();
  for (int64_t n = 0; n < options.rows + kUnreadReplies; ++n) {
    if (n < options.rows) {
      bucket.set_bucket_id(static_cast<int32_t>(n % options.buckets));
      row.CopyTo(*bucket.mutable_records(), {writer, static_cast<int32_t>(n / options.buckets)});
      std::this_thread::sleep_until(start + (n * 1ms));
      sent[n] = std::chrono::steady_clock::now();
      TRY(table.connection().Send(ApiKey::kProduceLog, request));
    }
    if (n >= kUnreadReplies) {
      TRY(table.connection().Receive(reply));
      TRY(CheckWritten(reply));
    }
  }
  return {};
}

Status ReadRows(const Options& options, RemoteTable& table, std::vector<Time>& received,
                const std::atomic<bool>& abandoned) {
  std::vector<Offset> offsets(options.buckets);
  int64_t count = 0;
  const auto note = [&](int32_t bucket, const BatchHeader& header, std::string_view batch) {
    for (int64_t offset = std::to_underlying(header.base); Offset{offset} < header.end();
         ++offset, ++count)
      received.at((offset * options.buckets) + bucket) = std::chrono::steady_clock::now();
    return header.CheckCrc(batch);
  };
  while (count < options.rows && !abandoned) {
    TRY(table.Fetch(offsets, {}, options.max_wait_ms, note));
  }
  return {};
}

}  // namespace

Result<Figures> Latency(const Options& options) {
  const TableDescriptor descriptor = EventTable(false, options.buckets);
  RemoteTable written = TRY(RemoteTable::Open(options.port, options.table, descriptor));
  RemoteTable read = TRY(RemoteTable::Open(
      options.port, options.copy.empty() ? options.table : options.copy, descriptor));
  std::vector<Time> sent(options.rows);
  std::vector<Time> received(options.rows);
  Figures figures = TRY(Measure([&] {
    std::atomic<bool> abandoned = false;
    auto reader = std::async(std::launch::async,
                             [&] { return ReadRows(options, read, received, abandoned); });
    const Status status = WriteRows(options, written, sent);
    abandoned = !status;
    return status.and_then([&] { return reader.get(); });
  }));
  std::vector<double> delays(options.rows);
  std::ranges::transform(received, sent, delays.begin(),
                         [](Time end, Time start) { return (end - start) / 1.0ms; });
  std::ranges::sort(delays);
  figures["p50_ms"] = delays[delays.size() / 2];
  figures["p99_ms"] = delays[delays.size() * 99 / 100];
  return figures;
}

}  // namespace freshet::loadgen
