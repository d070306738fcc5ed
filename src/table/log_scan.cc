#include "table/log_scan.h"

#include <algorithm>

#include "format/kv_batch.h"

namespace freshet {
namespace {

// A scan that gives little back still ends after this many stored bytes, in steps of the other.
constexpr uint64_t kMaxScannedBytes = 64 << 20;
constexpr uint64_t kStepBytes = 4 << 20;

// `stored` has the columns of the batch's own schema.
Result<bool> MayMatch(const ScanOptions& options, std::span<const Field> stored,
                      BatchCursor& batch) {
  const BatchHeader& header = batch.header();
  if (header.statistics_size == 0) return true;
  const auto statistics =
      ParseStatistics(stored, TRY(batch.Read(header.header_size, header.statistics_size)));
  if (!statistics) return true;
  const SchemaMapping mapping(stored, options.filter_columns);
  std::vector<ColumnStatistics> mapped;
  for (const ColumnStatistics& known : *statistics) {
    if (const auto column = mapping.DestinationOf(known.column))
      mapped.emplace_back(known).column = *column;
  }
  return options.filter->MayMatch(options.filter_columns, mapped, header.record_count);
}

// Adds what it can of a slice to `result`, and returns whether there is room for more.
Result<bool> Build(Bucket& bucket, LogSlice slice, const ScanOptions& options, ScanResult& result) {
  std::string& out = result.built;
  const std::shared_ptr<const Table> table = bucket.table();
  std::optional<TableFormat> earlier;
  for (BatchCursor batch(bucket.files(), std::move(slice)); TRY(batch.Next());) {
    const BatchHeader& header = batch.header();
    if (header.timestamp < options.verify_before) TRY(batch.ReadChecked());
    if (options.filter && !TRY(MayMatch(options, TRY(table->ColumnsOf(header.schema_id)), batch))) {
      result.filtered_end = result.end = header.end();
      continue;
    }
    const size_t before = out.size();
    if (options.projection) {
      TRY(options.projection->Append(
          header, TRY(table->FormatOf(header.schema_id, earlier))->layout, batch, out));
    } else {
      out.append(TRY(batch.Read(0, header.size)));
    }
    if (out.size() > options.max_bytes && (before > 0 || !options.at_least_one)) {
      out.resize(before);
      return false;
    }
    result.filtered_end.reset();
    result.end = header.end();
    // The next batch is likely as large as this one.
    if (out.size() + (out.size() - before) > options.max_bytes) return false;
  }
  return true;
}

std::unexpected<Error> TooLarge(int32_t limit, uint64_t max_bytes) {
  return Fail(Errc::kTooLarge, "{} rows take more than the {} bytes that a reply may hold", limit,
              max_bytes);
}

}  // namespace

Result<ScanResult> ScanLog(Bucket& bucket, Offset from, const ScanOptions& options) {
  ScanResult result{.end = from};
  if (!options.projection && !options.filter) {
    LogSlice slice = TRY(bucket.Read(from, options.max_bytes));
    if (slice.size() > options.max_bytes && !options.at_least_one) return result;
    result.end = slice.offsets.end;
    result.stored = std::move(slice);
    return result;
  }
  for (uint64_t scanned = 0; scanned < kMaxScannedBytes;) {
    Result<LogSlice> slice = bucket.Read(result.end, kStepBytes);
    // What went wrong further on is reported to the scan that starts there.
    if (!slice && scanned > 0) break;
    if (TRY(slice).size() == 0) break;
    scanned += slice->size();
    if (!TRY(Build(bucket, *std::move(slice), options, result))) break;
  }
  return result;
}

Result<std::string> LimitScan(Bucket& bucket, int32_t limit, uint64_t max_bytes) {
  if (limit < 0) return Fail(Errc::kMalformed, "the limit of a scan cannot be {}", limit);
  if (bucket.keyed()) {
    ValueBatchBuilder values;
    TRY(bucket.Scan("", [&](std::string_view /*key*/, std::string_view value) {
      if (values.count() < limit) values.Add(value);
      return values.count() < limit && values.size() <= max_bytes;
    }));
    if (values.size() > max_bytes) return TooLarge(limit, max_bytes);
    return std::move(values).Finish();
  }
  const OffsetRange bounds = TRY(bucket.Bounds());
  std::string batches;
  for (Offset next = std::max(bounds.begin, bounds.end + -limit); next < bounds.end;) {
    for (BatchCursor batch(bucket.files(), TRY(bucket.Read(next, kStepBytes)));
         next < bounds.end && TRY(batch.Next()); next = batch.header().end()) {
      if (batches.size() + batch.header().size > max_bytes) return TooLarge(limit, max_bytes);
      batches.append(TRY(batch.ReadChecked()));
    }
  }
  return batches;
}

}  // namespace freshet
