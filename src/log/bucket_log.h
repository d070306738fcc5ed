#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "log/lineage.h"
#include "log/segment.h"
#include "log/writer_states.h"

namespace freshet {

// A place between two batches of a log.
struct LogMark {
  Offset segment{};
  SegmentPoint point;
};

// Bytes of one log that are to be made durable, and the place up to which it then is.
struct LogChanges {
  [[nodiscard]] uint64_t bytes() const;

  std::vector<Extent> extents;
  bool new_names = false;  // Whether a file's name may not be durable.
  LogMark end;
};

// One bucket's ordered batches. It never syncs by itself: its owner asks what is unsynced, makes
// that durable and says so. Not thread-safe.
class BucketLog {
 public:
  struct Checkpoint {
    LogChanges changes;  // To be synced before `state` is stored.
    std::string state;
    std::vector<std::pair<Offset, uint64_t>> index_sizes;
    std::vector<FileId> expired;  // To be removed after `state` is stored.
    uint64_t revision = 0;
  };

  // A log without batches. `files` outlives it.
  BucketLog(LogFiles& files, StorageId id, uint64_t segment_bytes);

  // Loads the last checkpoint's `state`, which is empty if there was none, and takes in the batches
  // that follow it. A torn tail is trimmed, but a log that does not reach `synced` is kDamaged and
  // is left as it is. The files must be synced before the log is used.
  Status Recover(std::string_view state, Offset synced);

  [[nodiscard]] Offset start() const { return segments_.front().base(); }
  [[nodiscard]] Offset end() const { return segments_.back().end().offset; }
  [[nodiscard]] Offset synced() const { return synced_.point.offset; }
  [[nodiscard]] Offset committed() const { return committed_.point.offset; }
  [[nodiscard]] const WriterStates& writers() const { return writers_; }

  // Stamps a checked batch with the next offset and the time, and adds it. Its sequence has passed
  // writers().Check(). A failure leaves the log as it was.
  Result<OffsetRange> Append(BatchHeader header, std::string_view batch, Timestamp now,
                             const Annotation* annotation = nullptr);
  // Later batches belong to this epoch.
  void SetLeaderEpoch(int32_t epoch) { leader_epoch_ = epoch; }
  [[nodiscard]] Lineage lineage() const;

  [[nodiscard]] LogChanges Unsynced() const;
  // `changes` are durable: in the log's own files if `in_place`, or else in the journal.
  void MarkSynced(const LogChanges& changes, bool in_place);
  // Shows readers the batches before `mark`.
  void Commit(const LogMark& mark);
  // The same for an offset between two batches, which may be an earlier one.
  Status SetCommitted(Offset offset);
  [[nodiscard]] LogMark EndMark() const;

  // Committed batches from the one that holds `offset`: at least one, and as many more of the same
  // segment as fit `max_bytes`. The slice is empty from the committed offset to the end.
  Result<LogSlice> Read(Offset offset, uint64_t max_bytes);
  // The first committed batch stamped at or after `time`, or else the committed offset.
  Result<Offset> FindTime(Timestamp time);
  // These are for an offset from the start to before the end, and keep to its segment.
  Result<LogReader> OpenReader(Offset offset, Annotations annotations);
  // It ends at the committed offset.
  Result<Offset> Replay(Offset offset, uint64_t max_bytes, const Segment::Visitor& visit);

  // As Segment::Ship(), whether they are committed or not.
  Result<Shipment> Ship(Offset offset, uint64_t max_bytes);
  // Appends what another log has shipped. A failure may leave some of it.
  Status Receive(int32_t epoch, std::string_view batches, std::string_view annex);
  // Takes back the batches from `offset` on, none of which is committed. Before the next append
  // come a checkpoint, TrimFiles() and a sync of what that returns.
  Status Truncate(Offset offset);
  Result<LogChanges> TrimFiles();
  // Drops all batches, and starts where another log does, with that one's WritersAtStart(). That is
  // past the committed offset. What follows is as for Truncate().
  void StartAt(Offset offset, std::string_view writers);
  [[nodiscard]] std::string WritersAtStart() const;

  // Drops the committed segments whose last batch is more than `ttl` old, up to `needed` at most.
  void Expire(Timestamp now, Millis ttl, Offset needed = Offset{INT64_MAX});
  void ExpireWriters(Timestamp before);

  // Whether anything has happened since the last checkpoint that was stored.
  [[nodiscard]] bool changed() const { return revision_ != stored_revision_; }
  Result<Checkpoint> BeginCheckpoint();
  // Not called for a checkpoint that failed.
  void EndCheckpoint(const Checkpoint& checkpoint);

 private:
  // The segment that holds `offset`, which is not before the start.
  [[nodiscard]] size_t SegmentOf(Offset offset) const;
  [[nodiscard]] Status CheckHolds(Offset offset) const;
  [[nodiscard]] LogChanges ChangesSince(const LogMark& mark) const;
  void Roll(Segment::Traits traits);
  [[nodiscard]] std::string Encode() const;
  Status Decode(std::string_view state);

  LogFiles& files_;
  StorageId id_;
  uint64_t segment_bytes_;
  int32_t leader_epoch_ = 0;
  std::vector<Segment> segments_;  // Never empty. Only the last may be without batches.
  WriterStates writers_;
  LogMark synced_;
  LogMark committed_;
  LogMark checkpointed_;
  std::optional<Offset> named_;  // The last segment whose files' names are known to be durable.
  std::vector<FileId> expired_;
  uint64_t revision_ = 0;
  uint64_t stored_revision_ = 0;
};

}  // namespace freshet
