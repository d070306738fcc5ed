#pragma once

#include <atomic>

#include "load/input.h"

namespace freshet {

class Loads;

// Stages the rows of files in one transaction. It parses on several threads, and keeps the rows'
// order. Not thread-safe.
class Loader {
 public:
  // The references outlive it. Of `limits`, the timeout and the ratio of bad rows count.
  Loader(Loads& loads, Transaction& transaction, const LoadOptions& limits, std::stop_token stop);

  // `name` is for the error log, and may be empty.
  Status Add(const std::shared_ptr<const TableInfo>& table, const LoadOptions& options,
             InputFile file, const std::string& name);
  // Fails if too many rows were rejected.
  [[nodiscard]] Status CheckQuality() const;
  // Where the rejected rows are listed, or empty if there are none. `host` is the server's.
  std::string PublishErrors(const std::string& host);

  [[nodiscard]] const RowCounts& counts() const { return counts_; }

 private:
  struct Parsed {
    RowSink::Outcome outcome;
    int64_t lines = 0;
    std::unique_ptr<RowSink> sink;
  };

  [[nodiscard]] Status CheckRunning() const;
  Result<std::unique_ptr<Input>> Open(const Input::Context& context, InputFile file);
  Result<InputFile> Spool(const ByteSource& bytes);
  Status Collect(Parsed& parsed, const std::string& where, int64_t first_line);

  Loads& loads_;
  Transaction& transaction_;
  const double max_filter_ratio_;
  const Millis timeout_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::stop_token stop_;
  RowCounts counts_;
  size_t errors_listed_ = 0;
  std::string first_error_;
  std::string error_log_;
};

// Words a commit's conflict, which a load has only if it refuses new keys.
Status ExplainCommit(Status committed);

}  // namespace freshet
