#include "table/cursors.h"

#include "base/random.h"
#include "format/kv_batch.h"

namespace freshet {
namespace {

constexpr size_t kMaxCursors = 1000;
constexpr auto kMaxIdleTime = std::chrono::minutes(10);

}  // namespace

Result<std::string> Cursors::Add(const BucketId& bucket, std::unique_ptr<RowCursor> rows,
                                 int64_t limit) {
  std::string name = RandomHex();
  const MutexLock lock(mutex_);
  int64_t bytes = 0;
  for (const auto& [other, cursor] : cursors_) bytes += cursor->rows->footprint();
  if (cursors_.size() >= kMaxCursors || (bytes > 0 && bytes + rows->footprint() > max_bytes_)) {
    return Fail(Errc::kTooManyCursors,
                "{} scans are open, which hold {} bytes; the limits are {} and {}", cursors_.size(),
                bytes, kMaxCursors, max_bytes_);
  }
  cursors_[name] = std::make_shared<Cursor>(bucket, std::move(rows), limit, clock_.Now());
  return name;
}

Result<std::shared_ptr<Cursors::Cursor>> Cursors::Find(const std::string& name) const {
  if (const auto found = cursors_.find(name); found != cursors_.end()) return found->second;
  return Fail(Errc::kCursorMissing,
              "the scan is not open: it has ended, has been idle for {} minutes, or the server has "
              "restarted",
              kMaxIdleTime.count());
}

Result<TableId> Cursors::TableOf(const std::string& name) const {
  const MutexLock lock(mutex_);
  return TRY(Find(name))->bucket.table;
}

Result<Cursors::Page> Cursors::Read(const std::string& name, int32_t page, size_t page_bytes) {
  MutexLock lock(mutex_);
  const std::shared_ptr<Cursor> cursor = TRY(Find(name));
  if (std::exchange(cursor->busy, true) || page != cursor->next_page) {
    cursors_.erase(name);
    return Fail(Errc::kInvalidScan, "page {} of the scan was asked for out of turn", page);
  }
  lock.Unlock();

  ValueBatchBuilder values;
  const Result<bool> declined = cursor->rows->Visit([&](const KeyStore::Row& row) {
    if (cursor->rows_left == 0 ||
        (values.count() > 0 && values.size() + row.value.size() > page_bytes))
      return false;
    values.Add(row.value);
    --cursor->rows_left;
    return true;
  });
  const bool more = declined.value_or(false) && cursor->rows_left > 0;

  lock.Relock();
  if (!more) cursors_.erase(name);
  cursor->busy = false;
  cursor->used = clock_.Now();
  ++cursor->next_page;
  TRY(declined);
  return Page{std::move(values).Finish(), more};
}

void Cursors::Close(const std::string& name) {
  const MutexLock lock(mutex_);
  cursors_.erase(name);
}

void Cursors::CloseIdle() {
  const MutexLock lock(mutex_);
  std::erase_if(cursors_, [&](const auto& named) {
    return clock_.Now() - named.second->used > kMaxIdleTime;
  });
}

}  // namespace freshet
