#include "log/segment.h"

#include <algorithm>
#include <array>

namespace freshet {
namespace {

constexpr std::string_view kSegmentMagic = "FRESHLOG";
constexpr uint32_t kSegmentVersion = 1;
constexpr uint32_t kAnnotatedFlag = 1;
constexpr uint64_t kIndexInterval = 4096;
constexpr uint64_t kReserveStep = 4 << 20;
constexpr size_t kPointSize = sizeof(SegmentPoint);
static_assert(kPointSize == 32);

bool IsDamage(const Error& error) {
  return error.code == Errc::kDamaged || error.code == Errc::kFileMissing;
}

}  // namespace

Segment::Segment(LogFiles& files, StorageId log, Offset base, Timestamp latest, Traits traits)
    : files_(&files), log_(log), base_(base), traits_(traits), end_{base, latest, 0, 0} {}

std::string Segment::MakeHeader() const {
  std::string header(kSegmentMagic);
  Put<uint32_t>(header, kSegmentVersion);
  Put<uint32_t>(header, traits_.annotated ? kAnnotatedFlag : 0);
  Put<Offset>(header, base_);
  Put<int32_t>(header, traits_.leader_epoch);
  Put<uint32_t>(header, Crc32c(header));
  return header;
}

Status Segment::ReadHeader() {
  const FileId id = file(FileKind::kLog);
  std::string header(kHeaderSize, '\0');
  TRY(files_->Read(id, 0, header));
  ByteReader in(header);
  const std::string_view magic = in.Take(kSegmentMagic.size());
  const auto version = in.Get<uint32_t>();
  const auto flags = in.Get<uint32_t>();
  const auto base = in.Get<Offset>();
  const auto leader_epoch = in.Get<int32_t>();
  if (magic != kSegmentMagic || base != base_ ||
      in.Get<uint32_t>() != Crc32c(std::string_view(header).substr(0, kHeaderSize - 4))) {
    return Fail(Errc::kDamaged, "{} is damaged at offset {} (byte 0): its header is not sound",
                files_->Path(id), base_);
  }
  TRY(CheckFormatVersion(files_->Path(id), version, kSegmentVersion));
  traits_ = {leader_epoch, (flags & kAnnotatedFlag) != 0};
  return {};
}

Status Segment::Append(const BatchHeader& header, std::string_view batch,
                       const Annotation& annotation) {
  const auto write = [&](FileKind kind, uint64_t position,
                         std::initializer_list<std::string_view> pieces) -> Status {
    const auto to =
        TRY(files_->Open(file(kind), empty() ? OpenMode::kCreate : OpenMode::kExisting));
    // A large log is given its blocks a step ahead, which spares the filesystem work for each page.
    const uint64_t next_step = RoundUp(position, kReserveStep);
    if (kind == FileKind::kLog && position >= 4 * kReserveStep &&
        position + batch.size() > next_step) {
      to->Reserve(next_step, kReserveStep);
    }
    Status status = to->Write(position, pieces);
    // Whatever stays is overwritten by the next append, or trimmed at the next start.
    if (!status) std::ignore = to->Truncate(position);
    return status;
  };
  std::string record;
  if (traits_.annotated) {
    record = EncodeAnnexRecord(header, annotation);
    TRY(write(FileKind::kAnnex, end_.annex_position, {record}));
  }
  const BatchHeader::Stamp stamp = header.MakeStamp();
  TRY(write(
      FileKind::kLog, end_.position,
      {empty() ? MakeHeader() : "", {stamp.data(), stamp.size()}, batch.substr(stamp.size())}));
  Advance(header, end_.annex_position + record.size());
  return {};
}

void Segment::Advance(const BatchHeader& header, uint64_t annex_end) {
  if (empty()) {
    first_timestamp_ = header.timestamp;
    end_.position = kHeaderSize;
  } else if (end_.position >= last_indexed_ + kIndexInterval) {
    recent_points_.push_back(end_);
    last_indexed_ = end_.position;
  }
  end_ = {header.end(), header.timestamp, end_.position + header.size, annex_end};
}

Result<SegmentPoint> Segment::Search(const Before& before) {
  if (!recent_points_.empty() && before(recent_points_.front())) {
    return *std::prev(std::ranges::partition_point(recent_points_, before));
  }
  const auto search_file = [&]() -> Result<SegmentPoint> {
    SegmentPoint best = Start();
    std::array<SegmentPoint, 32> points;
    for (uint64_t low = 0, high = stored_points_; low < high;) {
      const uint64_t count = std::min(points.size(), high - low);
      const uint64_t first = low + (high - low - count) / 2;
      TRY(files_->Read(file(FileKind::kIndex), first * kPointSize,
                       {reinterpret_cast<char*>(points.data()), count * kPointSize}));
      const uint64_t passed =
          std::ranges::find_if_not(points.data(), points.data() + count, before) - points.data();
      if (passed > 0) best = points[passed - 1];
      if (passed == 0) {
        high = first;
      } else {
        low = passed == count ? first + count : high;
      }
    }
    if (best.position < kHeaderSize || best.position >= end_.position) return Start();
    TRY(TRY(CursorAt(best, end_.position)).Next());
    return best;
  };
  if (stored_points_ == 0) return Start();
  // The index only saves time, so one that does not match the batches is passed over.
  const Result<SegmentPoint> found = search_file();
  return found || !IsDamage(found.error()) ? found : Start();
}

Result<BatchCursor> Segment::CursorAt(const SegmentPoint& from, uint64_t end) {
  const FileId id = file(FileKind::kLog);
  return BatchCursor(*files_, {TRY(files_->Open(id)), {id, from.position, end}, {from.offset}});
}

Result<LogSlice> Segment::Read(Offset offset, const SegmentPoint& limit, uint64_t max_bytes) {
  const SegmentPoint near = TRY(Search([&](const auto& point) { return point.offset <= offset; }));
  BatchCursor first = TRY(CursorAt(near, limit.position));
  while (TRY(first.Next()) && first.header().end() <= offset) {
  }
  const uint64_t begin = first.position();
  SegmentPoint end = limit;
  if (limit.position - begin > max_bytes) {
    const uint64_t bound = begin + max_bytes;
    end = TRY(Search([&](const auto& point) { return point.position <= bound; }));
    if (end.position <= begin) {
      end = {.offset = first.header().end(), .position = begin + first.header().size};
    }
    // Damage further on is left for the read that starts there.
    for (BatchCursor more = TRY(CursorAt(end, limit.position));
         more.Next().value_or(false) && more.position() + more.header().size <= bound;) {
      end = {.offset = more.header().end(), .position = more.position() + more.header().size};
    }
  }
  const FileId id = file(FileKind::kLog);
  LogSlice slice{
      TRY(files_->Open(id)), {id, begin, end.position}, {first.header().base, end.offset}};
  TRY(Check(slice));
  return slice;
}

Status Segment::Check(LogSlice& slice) {
  const uint64_t begin = slice.extent.begin;
  if (begin >= inherited_ || (begin >= checked_begin_ && slice.extent.end <= checked_end_)) {
    return {};
  }
  if (checked_end_ == 0) TRY(ReadHeader());
  BatchCursor cursor(*files_, slice);
  const auto check_next = [&]() -> Result<bool> {
    if (!TRY(cursor.Next())) return false;
    TRY(cursor.ReadChecked());
    return true;
  };
  // The batches before any damage are served; the next read reports it.
  if (!TRY(check_next())) return {};
  do {
    slice.extent.end = cursor.position() + cursor.header().size;
    slice.offsets.end = cursor.header().end();
  } while (check_next().value_or(false));

  const bool joins = begin <= checked_end_ && slice.extent.end >= checked_begin_;
  checked_begin_ = joins ? std::min(begin, checked_begin_) : begin;
  checked_end_ = joins ? std::max(slice.extent.end, checked_end_) : slice.extent.end;
  return {};
}

Result<Offset> Segment::FindTime(Timestamp time) {
  if (empty()) return base_;
  const SegmentPoint last = TRY(Search([&](const auto& point) { return point.timestamp < time; }));
  // The index has no checksum, and a damaged time in it could lead past the batch. So the walk
  // starts one point earlier, at a batch whose own time shows that it is too old.
  SegmentPoint near = TRY(Search([&](const auto& point) { return point.offset < last.offset; }));
  if (BatchCursor first = TRY(CursorAt(near, end_.position));
      !TRY(first.Next()) || first.header().timestamp >= time)
    near = Start();
  for (BatchCursor cursor = TRY(CursorAt(near, end_.position)); TRY(cursor.Next());) {
    if (cursor.header().timestamp >= time) return cursor.header().base;
  }
  return end_.offset;
}

Result<LogReader> Segment::OpenReader(Offset offset, Annotations annotations) {
  const SegmentPoint near = TRY(Search([&](const auto& point) { return point.offset <= offset; }));
  std::optional<AnnexReader> annex;
  if (traits_.annotated && annotations == Annotations::kRead)
    annex.emplace(*files_,
                  Extent{file(FileKind::kAnnex), near.annex_position, end_.annex_position});
  return LogReader(TRY(CursorAt(near, end_.position)), std::move(annex), offset);
}

Result<Offset> Segment::Replay(OffsetRange offsets, uint64_t max_bytes, const Visitor& visit) {
  Offset offset = offsets.begin;
  LogReader reader = TRY(OpenReader(offset, Annotations::kRead));
  for (uint64_t seen = 0; seen < max_bytes && offset < offsets.end && TRY(reader.Next());
       seen += reader.header().size) {
    TRY(visit(reader.header(), TRY(reader.ReadChecked()), reader.annotation()));
    offset = reader.header().end();
  }
  return offset;
}

Result<SegmentPoint> Segment::PointFrom(Offset offset) {
  if (offset >= end_.offset) return end_;
  SegmentPoint point = TRY(Search([&](const auto& near) { return near.offset <= offset; }));
  if (point.offset == offset) return point;
  BatchCursor cursor = TRY(CursorAt(point, end_.position));
  AnnexReader annex(*files_, {file(FileKind::kAnnex), point.annex_position, end_.annex_position});
  while (point.offset < offset && TRY(cursor.Next())) {
    TRY(annex.Skip());
    const BatchHeader& header = cursor.header();
    point = {header.end(), header.timestamp, point.position + header.size, annex.position()};
  }
  return point;
}

Result<Shipment> Segment::Ship(Offset offset, uint64_t max_bytes) {
  const SegmentPoint from = TRY(PointFrom(offset));
  SegmentPoint to = end_;
  if (const uint64_t bound = from.position + max_bytes; bound < to.position) {
    to = TRY(Search([&](const auto& point) { return point.position <= bound; }));
    if (to.offset <= from.offset) to = TRY(PointFrom(from.offset + 1));
  }
  const auto slice = [&](FileKind kind, uint64_t begin, uint64_t end) -> Result<LogSlice> {
    if (begin == end) return LogSlice();
    return LogSlice{
        TRY(files_->Open(file(kind))), {file(kind), begin, end}, {from.offset, to.offset}};
  };
  return Shipment{traits_.leader_epoch, TRY(slice(FileKind::kLog, from.position, to.position)),
                  TRY(slice(FileKind::kAnnex, from.annex_position, to.annex_position))};
}

Status Segment::Rewind(Offset offset) {
  if (offset == base_) {
    *this = Segment(*files_, log_, base_, Timestamp(), traits_);
    return {};
  }
  const SegmentPoint end = TRY(PointFrom(offset));
  uint64_t kept = stored_points_;
  for (SegmentPoint point; kept > 0; --kept) {
    const Status read = files_->Read(file(FileKind::kIndex), (kept - 1) * kPointSize,
                                     {reinterpret_cast<char*>(&point), kPointSize});
    if (read && point.position < end.position) break;
  }
  stored_points_ = kept;
  std::erase_if(recent_points_, [&](const auto& point) { return point.position >= end.position; });
  for (uint64_t* position : {&last_indexed_, &inherited_, &checked_begin_, &checked_end_})
    *position = std::min(*position, end.position);
  end_ = end;
  return {};
}

Result<uint64_t> Segment::WriteIndex() {
  if (!recent_points_.empty()) {
    const std::string_view bytes(reinterpret_cast<const char*>(recent_points_.data()),
                                 recent_points_.size() * kPointSize);
    TRY(TRY(files_->Open(file(FileKind::kIndex), OpenMode::kCreate))
            ->Write(stored_points_ * kPointSize, {bytes}));
  }
  return stored_points_ + recent_points_.size();
}

void Segment::ReleaseIndex(uint64_t count) {
  const auto released = static_cast<ptrdiff_t>(count - std::exchange(stored_points_, count));
  recent_points_ = {recent_points_.begin() + released, recent_points_.end()};
  recent_points_.shrink_to_fit();
}

void Segment::Encode(std::string& out) const {
  Put<Offset>(out, base_);
  Put<int32_t>(out, traits_.leader_epoch);
  Put<uint32_t>(out, traits_.annotated ? kAnnotatedFlag : 0);
  Put<SegmentPoint>(out, end_);
  Put<Timestamp>(out, first_timestamp_);
  Put<uint64_t>(out, stored_points_ + recent_points_.size());
  Put<uint64_t>(out, last_indexed_);
}

Segment Segment::Decode(LogFiles& files, StorageId log, ByteReader& in) {
  Segment segment(files, log, in.Get<Offset>(), {}, {});
  segment.traits_.leader_epoch = in.Get<int32_t>();
  segment.traits_.annotated = (in.Get<uint32_t>() & kAnnotatedFlag) != 0;
  segment.end_ = in.Get<SegmentPoint>();
  segment.first_timestamp_ = in.Get<Timestamp>();
  segment.stored_points_ = in.Get<uint64_t>();
  segment.last_indexed_ = in.Get<uint64_t>();
  segment.inherited_ = segment.end_.position;
  return segment;
}

Result<Error> Segment::Recover(std::optional<Offset> stop,
                               const std::function<void(const BatchHeader&)>& visit) {
  const auto size_of = [&](FileKind kind, uint64_t known) -> Result<uint64_t> {
    const uint64_t size = TRY(TRY(files_->Open(file(kind)))->Size());
    if (size >= known) return size;
    return Fail(Errc::kDamaged, "{} is cut short at byte {}; it had {} at offset {}",
                files_->Path(file(kind)), size, known, end_.offset);
  };
  // What a checkpoint has recorded must be there; what follows may be torn.
  if (!empty()) {
    TRY(ReadHeader());
    TRY(size_of(FileKind::kLog, end_.position));
    if (traits_.annotated) TRY(size_of(FileKind::kAnnex, end_.annex_position));
  }
  const auto scan = [&]() -> Status {
    if (empty()) TRY(ReadHeader());
    const uint64_t size = TRY(size_of(FileKind::kLog, 0));
    BatchCursor cursor = TRY(CursorAt(empty() ? Start() : end_, size));
    AnnexReader annex(*files_, {file(FileKind::kAnnex), end_.annex_position,
                                traits_.annotated ? TRY(size_of(FileKind::kAnnex, 0)) : 0});
    while ((!stop || end_.offset < *stop) && TRY(cursor.Next())) {
      TRY(cursor.ReadChecked());
      if (traits_.annotated) TRY(annex.Next(cursor.header()));
      Advance(cursor.header(), annex.position());
      visit(cursor.header());
    }
    return Fail(Errc::kDamaged, "{} ends at offset {}", files_->Path(file(FileKind::kLog)),
                end_.offset);
  };
  Error why = scan().error();
  if (!IsDamage(why)) return std::unexpected(std::move(why));
  return why;
}

Status Segment::Settle(Offset unsure) {
  if (empty()) {
    for (const FileKind kind : kFileKinds) {
      TRY(files_->Remove(file(kind)));
    }
    return {};
  }
  SegmentPoint from = end_;
  if (unsure <= base_) {
    from = {};
  } else if (unsure < end_.offset) {
    from = TRY(Search([&](const auto& point) { return point.offset <= unsure; }));
  }
  const auto settle = [&](FileKind kind, uint64_t position, uint64_t end) -> Status {
    const auto handle = TRY(files_->Open(file(kind)));
    if (TRY(handle->Size()) > end) TRY(handle->Truncate(end));
    for (std::string piece; position < end; position += piece.size()) {
      piece.resize(std::min<uint64_t>(end - position, 1 << 20));
      TRY(files_->Read(file(kind), position, piece));
      TRY(handle->Write(position, {piece}));
    }
    return {};
  };
  if (traits_.annotated) TRY(settle(FileKind::kAnnex, from.annex_position, end_.annex_position));
  return settle(FileKind::kLog, from.position, end_.position);
}

}  // namespace freshet
