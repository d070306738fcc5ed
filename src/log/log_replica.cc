// What a log does only as one of several replicas.

#include <algorithm>
#include <ranges>

#include "log/bucket_log.h"

namespace freshet {

Lineage BucketLog::lineage() const {
  Lineage lineage{start()};
  for (const Segment& segment : segments_) {
    if (segment.empty()) continue;
    const int32_t epoch = segment.traits().leader_epoch;
    if (lineage.runs.empty() || lineage.runs.back().epoch != epoch) lineage.runs.push_back({epoch});
    lineage.runs.back().end = segment.end().offset;
  }
  return lineage;
}

Status BucketLog::SetCommitted(Offset offset) {
  Segment& segment = segments_[SegmentOf(offset)];
  committed_ = {segment.base(), TRY(segment.PointFrom(offset))};
  return {};
}

Result<Shipment> BucketLog::Ship(Offset offset, uint64_t max_bytes) {
  TRY(CheckHolds(offset));
  return segments_[SegmentOf(offset)].Ship(offset, max_bytes);
}

Status BucketLog::Receive(int32_t epoch, std::string_view batches, std::string_view annex) {
  leader_epoch_ = epoch;
  for (ByteReader records(annex); !batches.empty();) {
    const BatchHeader header = TRY(BatchHeader::Parse(batches));
    if (header.base != end() || header.size > batches.size())
      return Fail(Errc::kOffsetOutOfRange, "the log ends at {}, and was sent offset {}", end(),
                  header.base);
    const std::string_view batch = batches.substr(0, header.size);
    TRY(header.CheckCrc(batch));
    const std::optional<Annotation> note = DecodeAnnexRecord(header, records);
    if (!note && !annex.empty())
      return Fail(Errc::kChecksumMismatch, "the annex record of offset {} is not sound",
                  header.base);
    TRY(Append(header, batch, header.timestamp, note ? &*note : nullptr));
    batches.remove_prefix(header.size);
  }
  return {};
}

Status BucketLog::Truncate(Offset offset) {
  const size_t last = SegmentOf(offset);
  TRY(segments_[last].Rewind(offset));
  segments_.erase(segments_.begin() + static_cast<ptrdiff_t>(last) + 1, segments_.end());
  for (LogMark* mark : {&synced_, &committed_, &checkpointed_}) {
    if (mark->point.offset >= offset) *mark = EndMark();
  }
  named_.reset();
  writers_.Truncate(offset);
  ++revision_;
  return {};
}

Result<LogChanges> BucketLog::TrimFiles() {
  Segment& last = segments_.back();
  const std::vector<FileId> found = TRY(files_.ListFiles(id_));
  for (const FileId& file : found | std::views::reverse) {
    if (file.segment > last.base()) TRY(files_.Remove(file));
  }
  TRY(last.Settle(end()));
  LogChanges changes = ChangesSince({last.base()});
  changes.new_names = !found.empty();
  return changes;
}

std::string BucketLog::WritersAtStart() const {
  WriterStates earlier = writers_;
  earlier.Truncate(start());
  std::string state;
  earlier.Encode(state);
  return state;
}

void BucketLog::StartAt(Offset offset, std::string_view writers) {
  for (const Segment& segment : segments_) {
    if (segment.base() >= offset) break;
    for (const FileKind kind : kFileKinds) expired_.push_back(segment.file(kind));
  }
  named_.reset();
  segments_ = {Segment(files_, id_, offset, Timestamp(), {})};
  synced_ = committed_ = checkpointed_ = EndMark();
  ByteReader in(writers);
  writers_ = {};
  writers_.Decode(in);
  ++revision_;
}

}  // namespace freshet
