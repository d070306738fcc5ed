#include "log/bucket_log.h"

#include <algorithm>

namespace freshet {

uint64_t LogChanges::bytes() const {
  uint64_t total = 0;
  for (const Extent& extent : extents) total += extent.end - extent.begin;
  return total;
}

BucketLog::BucketLog(LogFiles& files, StorageId id, uint64_t segment_bytes)
    : files_(files), id_(id), segment_bytes_(segment_bytes) {
  segments_.emplace_back(files, id, Offset{}, Timestamp(), Segment::Traits{});
}

size_t BucketLog::SegmentOf(Offset offset) const {
  return std::ranges::upper_bound(segments_, offset, {}, &Segment::base) - segments_.begin() - 1;
}

LogMark BucketLog::EndMark() const { return {segments_.back().base(), segments_.back().end()}; }

void BucketLog::Roll(Segment::Traits traits) {
  const SegmentPoint end = segments_.back().end();
  if (segments_.back().empty()) segments_.pop_back();
  segments_.emplace_back(files_, id_, end.offset, end.timestamp, traits);
  ++revision_;
}

Result<OffsetRange> BucketLog::Append(BatchHeader header, std::string_view batch, Timestamp now,
                                      const Annotation* annotation) {
  const Segment& last = segments_.back();
  // A log that has needed an annex keeps one, so that mixed writes do not roll at every turn.
  const bool annotated = last.traits().annotated || annotation != nullptr;
  if (annotated != last.traits().annotated || leader_epoch_ != last.traits().leader_epoch ||
      (!last.empty() && last.end().position + batch.size() > segment_bytes_)) {
    Roll({leader_epoch_, annotated});
  }
  Segment& active = segments_.back();
  header.base = active.end().offset;
  header.timestamp = std::max(now, active.end().timestamp);
  static const Annotation kNone;
  TRY(active.Append(header, batch, annotation ? *annotation : kNone));
  writers_.Record(header);
  ++revision_;
  return OffsetRange{header.base, header.end()};
}

LogChanges BucketLog::ChangesSince(const LogMark& mark) const {
  LogChanges changes{.end = EndMark()};
  for (size_t i = SegmentOf(std::max(mark.segment, start())); i < segments_.size(); ++i) {
    const Segment& segment = segments_[i];
    const SegmentPoint from = segment.base() == mark.segment ? mark.point : SegmentPoint{};
    const SegmentPoint& to = segment.end();
    if (from.position == to.position) continue;
    if (segment.traits().annotated) {
      changes.extents.push_back(
          {segment.file(FileKind::kAnnex), from.annex_position, to.annex_position});
    }
    changes.extents.push_back({segment.file(FileKind::kLog), from.position, to.position});
    changes.new_names = segment.base() != named_;
  }
  return changes;
}

LogChanges BucketLog::Unsynced() const { return ChangesSince(synced_); }

void BucketLog::MarkSynced(const LogChanges& changes, bool in_place) {
  if (changes.end.point.offset > synced()) synced_ = changes.end;
  if (in_place && !changes.extents.empty()) {
    named_ = std::max(named_.value_or(Offset{}), changes.extents.back().file.segment);
  }
}

void BucketLog::Commit(const LogMark& mark) {
  if (mark.point.offset > committed()) committed_ = mark;
}

Result<LogSlice> BucketLog::Read(Offset offset, uint64_t max_bytes) {
  if (offset != end()) TRY(CheckHolds(offset));
  if (offset >= committed()) return LogSlice{.offsets = {offset, offset}};
  Segment& segment = segments_[SegmentOf(offset)];
  return segment.Read(
      offset, segment.base() == committed_.segment ? committed_.point : segment.end(), max_bytes);
}

Result<Offset> BucketLog::FindTime(Timestamp time) {
  const auto segment = std::ranges::partition_point(
      segments_, [&](const Segment& candidate) { return candidate.end().timestamp < time; });
  if (segment == segments_.end()) return committed();
  return std::min(TRY(segment->FindTime(time)), committed());
}

Status BucketLog::CheckHolds(Offset offset) const {
  if (offset >= start() && offset < end()) return {};
  return Fail(Errc::kOffsetOutOfRange, "offset {} is outside the log, which runs from {} to {}",
              offset, start(), end());
}

Result<LogReader> BucketLog::OpenReader(Offset offset, Annotations annotations) {
  TRY(CheckHolds(offset));
  return segments_[SegmentOf(offset)].OpenReader(offset, annotations);
}

Result<Offset> BucketLog::Replay(Offset offset, uint64_t max_bytes, const Segment::Visitor& visit) {
  return segments_[SegmentOf(offset)].Replay({offset, committed()}, max_bytes, visit);
}

void BucketLog::Expire(Timestamp now, Millis ttl, Offset needed) {
  // Only whole segments go, so a slow log rolls by age. A row then stays 1.25 times `ttl` at most.
  if (const Segment& last = segments_.back();
      !last.empty() && now - last.first_timestamp() > ttl / 4) {
    Roll(last.traits());
  }
  auto kept = segments_.begin();
  for (; kept + 1 != segments_.end() && kept->end().offset <= std::min(committed(), needed) &&
         now - kept->end().timestamp > ttl;
       ++kept) {
    for (const FileKind kind : kFileKinds) {
      expired_.push_back(kept->file(kind));
    }
    ++revision_;
  }
  segments_.erase(segments_.begin(), kept);
}

void BucketLog::ExpireWriters(Timestamp before) {
  if (writers_.ExpireBefore(before)) ++revision_;
}

Result<BucketLog::Checkpoint> BucketLog::BeginCheckpoint() {
  Checkpoint checkpoint{.expired = expired_, .revision = revision_};
  LogChanges& changes = checkpoint.changes;
  const LogChanges batches = ChangesSince(checkpointed_);
  changes.end = batches.end;
  for (const Extent& extent : batches.extents) {
    changes.extents.push_back(extent);
    if (extent.begin == 0) changes.new_names = true;
    if (extent.file.kind != FileKind::kLog) continue;
    Segment& segment = segments_[SegmentOf(extent.file.segment)];
    const bool first_points = !segment.has_index_file();
    const uint64_t count = TRY(segment.WriteIndex());
    if (count == 0) continue;
    if (first_points) changes.new_names = true;
    changes.extents.push_back({segment.file(FileKind::kIndex)});
    checkpoint.index_sizes.emplace_back(segment.base(), count);
  }
  checkpoint.state = Encode();
  return checkpoint;
}

void BucketLog::EndCheckpoint(const Checkpoint& checkpoint) {
  checkpointed_ = checkpoint.changes.end;
  stored_revision_ = checkpoint.revision;
  MarkSynced(checkpoint.changes, true);
  for (const auto& [base, count] : checkpoint.index_sizes) {
    if (base >= start()) segments_[SegmentOf(base)].ReleaseIndex(count);
  }
  expired_.erase(expired_.begin(), expired_.begin() + std::ssize(checkpoint.expired));
}

std::string BucketLog::Encode() const {
  std::string state;
  PutVarint(state, segments_.size());
  for (const Segment& segment : segments_) segment.Encode(state);
  writers_.Encode(state);
  return state;
}

Status BucketLog::Decode(std::string_view state) {
  ByteReader in(state);
  std::vector<Segment> segments;
  for (uint64_t count = in.Varint(); count > 0 && in.ok(); --count) {
    segments.push_back(Segment::Decode(files_, id_, in));
  }
  writers_.Decode(in);
  if (!in.done() || segments.empty()) {
    return Fail(Errc::kDamaged, "the checkpoint of {} is damaged", files_.Path({id_}));
  }
  segments_ = std::move(segments);
  return {};
}

}  // namespace freshet
