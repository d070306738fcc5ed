#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "load/file_sources.h"
#include "load/labels.h"
#include "load/load_options.h"

namespace freshet {

class Loads;

// What one LOAD LABEL statement asks for.
struct LoadJob {
  // One DATA INFILE.
  struct Data {
    std::shared_ptr<const TableInfo> table;
    std::vector<std::string> patterns;
    bool format_given = false;
    std::vector<std::string> path_columns;
    LoadOptions options;
  };

  std::string database;
  std::string label;
  std::string comment;
  std::vector<Data> data;
  std::unique_ptr<FileSource> source;
};

// What SHOW LOAD says of a job. It has no secrets.
struct JobRecord {
  int64_t id = 0;  // Its transaction's.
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
  int32_t server = 0;  // That runs it.
};

// Runs jobs in the background, a few at a time, and remembers how they ended. Thread-safe.
class LoadJobs {
 public:
  explicit LoadJobs(Loads& loads) : loads_(loads) {}
  ~LoadJobs();
  Status Open();

  Status Submit(LoadJob job);
  // Returns false if it has ended, or is being committed.
  bool Cancel(int64_t id);
  // A job whose server has stopped meanwhile is found to have ended, as cancelled unless it
  // committed.
  std::vector<JobRecord> List(const std::string& database);

 private:
  struct Queued {
    LoadJob job;
    std::unique_ptr<Labels::Claim> claim;
  };

  Status Absorb(std::span<const MetaStore::Change> changes);
  // Null if this server is not running it.
  std::optional<JobRecord> FindRunning(int64_t id);
  // Of a job that is not stored as ended.
  JobRecord Inquire(JobRecord job);
  bool CancelOwn(int64_t id);
  void Work(const std::stop_token& stop);
  Status Run(Queued& queued);
  void Update(int64_t id, const std::function<void(JobRecord&)>& change);
  void End(int64_t id, const Status& outcome);
  Status Store(const JobRecord& record);
  [[nodiscard]] int64_t Now() const;

  Loads& loads_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<int64_t, JobRecord> stored_;
  // Those of this server, until their ends are stored.
  std::map<int64_t, JobRecord> running_;
  std::deque<Queued> queue_;
  std::vector<std::jthread> workers_;
  SharedStore::Following following_;
  std::vector<Peers::Serving> serving_;
};

}  // namespace freshet
