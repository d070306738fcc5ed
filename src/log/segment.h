#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "log/log_files.h"
#include "log/log_reader.h"

namespace freshet {

// A place between two batches of a segment. It is also the layout of an index entry.
struct SegmentPoint {
  Offset offset{};      // Of the batch that follows.
  Timestamp timestamp;  // Of the batch before, so no earlier batch has a later one.
  uint64_t position = 0;
  uint64_t annex_position = 0;
};

// Batches as a follower is sent them, with their records of the annex if there is one.
struct Shipment {
  int32_t epoch = 0;  // In which they were written.
  LogSlice batches;
  LogSlice annex;
};

// One run of a log's batches: a file of them, a sparse index, and perhaps an annex. Its files are
// made by its first append. Not thread-safe.
class Segment {
 public:
  static constexpr size_t kHeaderSize = 32;

  struct Traits {
    int32_t leader_epoch = 0;
    bool annotated = false;  // Whether it has an annex.
  };
  using Visitor = std::function<Status(const BatchHeader&, std::string_view, const Annotation&)>;

  // `latest` is the timestamp of the log's last batch.
  Segment(LogFiles& files, StorageId log, Offset base, Timestamp latest, Traits traits);

  [[nodiscard]] Offset base() const { return base_; }
  [[nodiscard]] const SegmentPoint& end() const { return end_; }
  [[nodiscard]] bool empty() const { return end_.position == 0; }
  [[nodiscard]] const Traits& traits() const { return traits_; }
  [[nodiscard]] Timestamp first_timestamp() const { return first_timestamp_; }
  [[nodiscard]] FileId file(FileKind kind) const { return {log_, base_, kind}; }
  [[nodiscard]] bool has_index_file() const { return stored_points_ > 0; }

  // `header` has the batch's offset and timestamp. A failure leaves the segment as it was.
  Status Append(const BatchHeader& header, std::string_view batch, const Annotation& annotation);

  // The batches from the one that holds `offset`, up to `limit`, which lies after it: at least one,
  // and then as many as fit `max_bytes`. Bytes from before this process have their CRC checked.
  Result<LogSlice> Read(Offset offset, const SegmentPoint& limit, uint64_t max_bytes);
  // The offset of the first batch stamped at or after `time`, or else the end.
  Result<Offset> FindTime(Timestamp time);
  Result<LogReader> OpenReader(Offset offset, Annotations annotations);
  // Visits checked batches from the one that holds the first offset, until the last or until
  // `max_bytes` have been seen. Returns the offset after them.
  Result<Offset> Replay(OffsetRange offsets, uint64_t max_bytes, const Visitor& visit);

  // The first place at or after `offset`.
  Result<SegmentPoint> PointFrom(Offset offset);
  // The batches from `offset`, where one starts: at least one, and about `max_bytes` at most.
  Result<Shipment> Ship(Offset offset, uint64_t max_bytes);
  // Forgets the batches from `offset` on. Settle() then cuts the files.
  Status Rewind(Offset offset);

  // Writes the index entries that are only in memory, and returns how many the index has.
  Result<uint64_t> WriteIndex();
  // Lets go of the first `count` entries, once they are durable.
  void ReleaseIndex(uint64_t count);
  // The state to checkpoint after WriteIndex(), and its reverse.
  void Encode(std::string& out) const;
  static Segment Decode(LogFiles& files, StorageId log, ByteReader& in);

  // Takes in the sound batches that the file holds after the end and before `stop`. Returns why it
  // could go no further.
  Result<Error> Recover(std::optional<Offset> stop,
                        const std::function<void(const BatchHeader&)>& visit);
  // Cuts the files back to the end, and writes their bytes from offset `unsure` onward again, since
  // a failed sync may have left those only in memory.
  Status Settle(Offset unsure);

 private:
  using Before = std::function<bool(const SegmentPoint&)>;

  [[nodiscard]] SegmentPoint Start() const { return {base_, Timestamp::min(), kHeaderSize, 0}; }
  [[nodiscard]] std::string MakeHeader() const;
  Status ReadHeader();
  void Advance(const BatchHeader& header, uint64_t annex_end);
  // The last indexed point of which `before` holds, or the start.
  Result<SegmentPoint> Search(const Before& before);
  Result<BatchCursor> CursorAt(const SegmentPoint& from, uint64_t end);
  Status Check(LogSlice& slice);

  LogFiles* files_;
  StorageId log_;
  Offset base_;
  Traits traits_;
  SegmentPoint end_;
  Timestamp first_timestamp_;
  uint64_t stored_points_ = 0;  // In the index file, before those of `recent_points_`.
  std::vector<SegmentPoint> recent_points_;
  uint64_t last_indexed_ = 0;
  // Bytes before `inherited_` were not seen by this process, but for the range checked last.
  uint64_t inherited_ = 0;
  uint64_t checked_begin_ = 0;
  uint64_t checked_end_ = 0;
};

}  // namespace freshet
