#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/clock.h"
#include "base/mutex.h"
#include "keys/row_cursor.h"

namespace freshet {

// The scans of primary-key buckets that clients read a page at a time. Thread-safe.
class Cursors {
 public:
  struct Page {
    std::string values;  // As a batch.
    bool more = false;
  };

  // `clock` outlives it. The rows that cursors hold in memory may take `max_bytes`.
  Cursors(const Clock& clock, int64_t max_bytes) : clock_(clock), max_bytes_(max_bytes) {}

  // Returns the cursor's name. Fails with kTooManyCursors.
  Result<std::string> Add(const BucketId& bucket, std::unique_ptr<RowCursor> rows, int64_t limit);
  // These fail with kCursorMissing.
  Result<TableId> TableOf(const std::string& name) const;
  // Pages count from 0, and have at least one row if any is left. The last page or a failure closes
  // it.
  Result<Page> Read(const std::string& name, int32_t page, size_t page_bytes);

  void Close(const std::string& name);
  void CloseIdle();

 private:
  struct Cursor {
    BucketId bucket;
    std::unique_ptr<RowCursor> rows;
    int64_t rows_left = 0;
    Timestamp used;
    int32_t next_page = 0;
    bool busy = false;
  };

  Result<std::shared_ptr<Cursor>> Find(const std::string& name) const REQUIRES(mutex_);

  const Clock& clock_;
  const int64_t max_bytes_;
  mutable Mutex mutex_;
  std::map<std::string, std::shared_ptr<Cursor>> cursors_ GUARDED_BY(mutex_);
};

}  // namespace freshet
