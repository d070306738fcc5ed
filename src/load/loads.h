#pragma once

#include "load/error_logs.h"
#include "load/labels.h"
#include "load/load_jobs.h"
#include "sql/sql.h"

namespace freshet {

// What all of a server's loads share. Thread-safe.
class Loads {
 public:
  // Since the start. A two-phase load has succeeded once it is prepared.
  struct Counts {
    void Add(const Status& outcome, int64_t loaded) {
      const bool done = outcome || outcome.error().code == Errc::kUnfinished;
      ++(done ? succeeded : failed);
      if (done) rows += loaded;
    }

    std::atomic<int64_t> succeeded = 0;
    std::atomic<int64_t> failed = 0;
    std::atomic<int64_t> rows = 0;
  };

  // Registers LOAD LABEL and its kin with `sql`, which outlives it. `host` is the HTTP address.
  static Result<std::unique_ptr<Loads>> Open(Sql& sql, std::string host);

  Sql& sql() { return sql_; }
  const Backend& backend() { return sql_.backend(); }
  LoadRecords& records() { return records_; }
  Labels& labels() { return labels_; }
  ErrorLogs& error_logs() { return error_logs_; }
  LoadJobs& jobs() { return jobs_; }
  MemoryPool& memory() { return memory_; }
  [[nodiscard]] const std::string& host() const { return host_; }
  // Takes that memory from the rows of keyed tables, for as long as any load holds this.
  job::Memory::Grant Borrow();

  Counts counts;
  std::atomic<bool> stopping = false;

 private:
  Loads(Sql& sql, std::string host);

  Sql& sql_;
  const std::string host_;
  LoadRecords records_;
  Labels labels_;
  ErrorLogs error_logs_;
  MemoryPool memory_;
  LoadJobs jobs_;
};

void RegisterLoadStatements(Loads& loads);

}  // namespace freshet
