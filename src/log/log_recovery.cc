#include <algorithm>

#include "log/bucket_log.h"

namespace freshet {

Status BucketLog::Recover(std::string_view state, Offset synced) {
  if (!state.empty()) TRY(Decode(state));
  checkpointed_ = EndMark();
  const size_t first_open = segments_.size() - 1;

  const std::vector<FileId> found = TRY(files_.ListFiles(id_));
  for (const Segment& segment : segments_) {
    const FileId id = segment.file(FileKind::kLog);
    if (!segment.empty() && !std::ranges::binary_search(found, id.segment, {}, &FileId::segment)) {
      return Fail(Errc::kDamaged, "{} is missing, and with it offsets {} to {}", files_.Path(id),
                  segment.base(), segment.end().offset + -1);
    }
  }

  std::vector<Offset> later;
  for (const FileId& id : found) {
    if (id.kind == FileKind::kLog && id.segment > checkpointed_.segment)
      later.push_back(id.segment);
  }
  for (auto next = later.begin();; ++next) {
    // A write that failed before a roll may have left a whole batch behind.
    const auto stop = next == later.end() ? std::nullopt : std::optional(*next);
    const Error why = TRY(
        segments_.back().Recover(stop, [&](const BatchHeader& batch) { writers_.Record(batch); }));
    if (stop != end()) {
      if (end() >= synced) break;
      return Fail(Errc::kDamaged, "{}, but the log was synced up to offset {}", why.message,
                  synced);
    }
    Roll(segments_.back().traits());
  }

  for (const FileId& id : found) {
    if (id.segment < start() || id.segment > segments_.back().base()) TRY(files_.Remove(id));
  }
  const Offset unsure = std::max(synced, checkpointed_.point.offset);
  for (size_t i = first_open; i < segments_.size(); ++i) TRY(segments_[i].Settle(unsure));

  leader_epoch_ = segments_.back().traits().leader_epoch;
  synced_ = committed_ = EndMark();
  if (end() != checkpointed_.point.offset) ++revision_;
  return {};
}

}  // namespace freshet
