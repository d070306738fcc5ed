#pragma once

#include <map>

#include "base/mutex.h"
#include "table/storage.h"

namespace freshet {

// What SHOW LOAD says of a job. It has no secrets.
struct LoadRecord {
  static Result<LoadRecord> Decode(std::string_view stored);
  [[nodiscard]] std::string Encode() const;
  [[nodiscard]] bool ended() const { return finished != 0; }

  int64_t id = 0;  // Its label's marker has it too, once the load is committed.
  std::string database;
  std::string label;
  std::string comment;
  std::vector<std::string> tables;
  std::string state = "PENDING";
  std::string limits;
  std::string error;
  std::string error_url;
  int64_t files = 0;
  int64_t files_read = 0;
  int64_t loaded = 0;
  int64_t filtered = 0;
  int64_t unselected = 0;
  int64_t created = 0;  // In milliseconds, like the next two, which are 0 until then.
  int64_t started = 0;
  int64_t finished = 0;
  int32_t server = 0;  // That runs it, for as long as it is up.
  int32_t runs = 0;    // How often a server has begun it.
};

// The records of all nodes' load jobs, in the shared store. One that has ended is kept as long as a
// label is. Thread-safe.
class LoadRecords {
 public:
  // Followed by a job's id.
  static constexpr auto kPrefix = "load-job/";

  // `storage` outlives it.
  explicit LoadRecords(Storage& storage) : storage_(storage) {}
  Status Load();

  // Fails with kBusy if this node has not heard of it.
  [[nodiscard]] Result<LoadRecord> Find(int64_t id) const;
  [[nodiscard]] std::vector<LoadRecord> List(const std::string& database) const;
  // These are about the jobs that have not ended.
  [[nodiscard]] bool AnyUnfinished() const;
  [[nodiscard]] std::optional<LoadRecord> FindUnfinished(const std::string& database,
                                                         const std::string& label) const;

  // Fails if a job that has not ended has its label, or if too many are waiting.
  Status Add(const LoadRecord& record);
  // Returns the record as changed. It fails with kConflict if the job has ended, or has been begun
  // again, since `read` was read.
  Result<LoadRecord> Change(const LoadRecord& read, const std::function<void(LoadRecord&)>& change);

 private:
  Status Absorb(std::span<const MetaStore::Change> changes);
  void RemoveExpired(SharedStore::Changes& changes) const REQUIRES(mutex_);

  Storage& storage_;
  mutable Mutex mutex_;
  std::map<int64_t, LoadRecord> records_ GUARDED_BY(mutex_);
  std::map<std::pair<std::string, std::string>, int64_t> unfinished_
      GUARDED_BY(mutex_);  // By database and label.
  SharedStore::Following following_;
};

}  // namespace freshet
