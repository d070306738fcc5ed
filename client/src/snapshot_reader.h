#pragma once

#include "rows.h"

namespace freshet::client {

// Reads the rows that a primary-key bucket had at one moment, a page at a time. Not thread-safe.
class SnapshotReader {
 public:
  // `decoder` outlives it.
  SnapshotReader(const RowDecoder& decoder, Placement placement, int32_t bucket)
      : decoder_(decoder), placement_(std::move(placement)), bucket_(bucket) {}
  SnapshotReader(const SnapshotReader&) = delete;
  ~SnapshotReader();

  // A failure before the first page may be retried. A later one is final.
  Outcome<std::shared_ptr<Rows>> Next();

  [[nodiscard]] bool started() const { return sequence_ > 0; }
  [[nodiscard]] bool done() const { return started() && cursor_.empty(); }
  // Where the changes after the snapshot start, once it has started.
  [[nodiscard]] int64_t log_offset() const { return log_offset_; }

 private:
  Outcome<std::shared_ptr<Rows>> ReadPage(Deadline deadline);

  const RowDecoder& decoder_;
  Placement placement_;
  int32_t bucket_;
  std::string cursor_;
  int32_t sequence_ = 0;
  int64_t log_offset_ = 0;
  std::optional<Fault> lost_;
};

}  // namespace freshet::client
