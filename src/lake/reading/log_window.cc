#include "lake/reading/log_window.h"

#include <numeric>

#include "format/arrow_rows.h"
#include "format/batch_records.h"
#include "format/row.h"

namespace freshet {
namespace {

constexpr int64_t kWindowRows = 128 << 10;
constexpr size_t kBatchRows = 4096;
constexpr size_t kBatchBytes = 256 << 10;

// The rows are neighbours in the log. Their first columns are the table's.
Status AppendBatch(const TableFormat& format, const ArrowView& view, std::span<const uint32_t> rows,
                   OffsetRange offsets, Timestamp time, std::string& out) {
  BatchBuilder builder(format, SIZE_MAX);
  ArrowWriter own(format.layout, format.kv_format, SIZE_MAX);
  own.AddRows(view, rows);
  const ArrowView ordered = own.View();
  if (format.log_format == LogFormat::kArrow) {
    builder.Append(ordered, 0, rows.size());
  } else {
    RowEncoder encoder(ordered, format.kv_format);
    ByteBuffer encoded;
    for (size_t row = 0; row < rows.size(); ++row) {
      encoded.Truncate(0);
      encoder.Append(row, encoded);
      TRY(builder.Add(ChangeType::kAppend, encoded.view(), {}));
    }
  }
  auto [header, bytes] = builder.Finish({});
  std::string batch(bytes);
  header.base = offsets.begin;
  header.timestamp = time;
  header.last_offset_delta = static_cast<int32_t>(offsets.end - offsets.begin - 1);
  header.Seal(batch);
  out += batch;
  return {};
}

}  // namespace

Result<LakeBucket> LakeBucket::Of(const Catalog& catalog, const LakeState& state,
                                  const BucketReader& bucket) {
  const BucketId& id = bucket.id();
  const PartitionInfo partition =
      id.partition ? TRY(catalog.GetPartition(*id.partition)) : PartitionInfo();
  LakeBucket found(state, id.index, catalog.DepartedOf(id.table).LakeBase(partition) - Offset{});
  for (const FilePtr& file : state.files) {
    if (file->partition == partition.values && file->bucket.value_or(id.index) == id.index)
      found.files_.push_back(file);
  }
  found.dead_ = TRY(ReadDeletes(state.space, found.files_));
  std::erase_if(found.files_,
                [](const FilePtr& file) { return file->content != DataFile::Content::kRows; });
  std::ranges::sort(found.files_, {}, [](const FilePtr& file) { return file->offsets.begin; });
  return found;
}

Status LakeBucket::Visit(const Columns& columns, const OffsetRange& offsets,
                         const std::function<Status(const Batch&)>& visit) const {
  for (const FilePtr& file : files_) {
    if (file->offsets.end <= offsets.begin || file->offsets.begin >= offsets.end) continue;
    FileReader reader = TRY(FileReader::Open(state_->space.store, state_->space.layout, *file,
                                             columns.layout, {offsets, DeadIn(dead_, *file)}));
    while (const Batch batch = TRY(reader.Next())) {
      const auto own = NumbersOf<Offset>(batch, kOffsetColumn);
      const auto buckets = NumbersOf<int32_t>(batch, kBucketColumn);
      TRY(visit(TRY(KeepRows(batch, [&](uint32_t row) {
        return buckets[row] == bucket_ && own[row] >= offsets.begin && own[row] < offsets.end;
      }))));
    }
  }
  return {};
}

Result<LogWindow> LakeBucket::Read(const Table& table, OffsetRange offsets,
                                   size_t max_bytes) const {
  offsets = {offsets.begin + base_, offsets.end + base_};
  // The rows before the first file had expired when tiering began.
  Offset first = offsets.end;
  for (const FilePtr& file : files_) {
    if (file->offsets.end > offsets.begin)
      first = std::min(first, std::max(file->offsets.begin, offsets.begin));
  }
  offsets.end = std::min({offsets.end, first + kWindowRows, offsets.begin + INT32_MAX});

  const Columns columns(LakeColumns(*table.info));
  auto rows = columns.NewWriter();
  TRY(Visit(columns, offsets, [&](const Batch& batch) -> Status {
    rows->AddRange(TRY(ViewOf(batch, columns.layout)), 0, batch->num_rows());
    while (rows->bytes() > max_bytes && offsets.end - first > 1) {
      offsets.end = first + (offsets.end - first) * 2 / 3;
      const Batch all = TRY(BatchOf(std::exchange(rows, columns.NewWriter())));
      const auto own = NumbersOf<Offset>(all, kOffsetColumn);
      const Batch kept = TRY(KeepRows(all, [&](uint32_t row) { return own[row] < offsets.end; }));
      rows->AddRange(TRY(ViewOf(kept, columns.layout)), 0, kept->num_rows());
    }
    return {};
  }));

  const Batch all = TRY(BatchOf(rows));
  const auto own = NumbersOf<Offset>(all, kOffsetColumn);
  const auto times = NumbersOf<Timestamp>(all, kTimestampColumn);
  std::vector<uint32_t> order(own.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, {}, [&](uint32_t row) { return own[row]; });
  const size_t batch_rows = std::clamp<size_t>(
      kBatchBytes * order.size() / std::max<size_t>(rows->bytes(), 1), 1, kBatchRows);
  const ArrowView view = rows->View();
  LogWindow window{.end = offsets.begin + -base_};
  for (std::span<const uint32_t> left = order; !left.empty();) {
    const Offset base = own[left.front()];
    size_t count = 1;
    while (count < std::min(left.size(), batch_rows) &&
           own[left[count]] == base + static_cast<int64_t>(count) &&
           times[left[count]] == times[left.front()])
      ++count;
    window.end = base + (static_cast<int64_t>(count) - base_);
    TRY(AppendBatch(table.format, view, left.first(count), {base + -base_, window.end},
                    times[left.front()], window.batches));
    left = left.subspan(count);
  }
  // A batch without records takes the subscriber past offsets that have no rows.
  const Offset end = offsets.end + -base_;
  if (window.end < end)
    TRY(AppendBatch(table.format, view, {}, {window.end, end}, {}, window.batches));
  window.end = end;
  return window;
}

Result<Offset> LakeBucket::FindTime(Timestamp time, Offset end) const {
  const std::vector<Field>& all = state_->space.layout.columns;
  const Columns columns({all.end() - kAddedColumns, all.end()});
  OffsetRange offsets{Offset{base_}, end + base_};
  TRY(Visit(columns, offsets, [&](const Batch& batch) {
    for (const auto& [offset, written] :
         std::views::zip(NumbersOf<Offset>(batch, kOffsetColumn),
                         NumbersOf<Timestamp>(batch, kTimestampColumn))) {
      if (written >= time) offsets.end = std::min(offsets.end, offset);
    }
    return Status();
  }));
  return offsets.end + -base_;
}

}  // namespace freshet
