#pragma once

#include "sql/duck/query.h"

namespace freshet {

// Encodes one result in the format that its output wants.
class ResultWriter {
 public:
  struct Columns {
    duckdb::vector<std::string> names;
    duckdb::vector<duckdb::LogicalType> types;
    size_t labels = 0;  // How many of the first have the server's own words, which need no quoting.
  };

  // The statement and the context outlive it.
  static std::unique_ptr<ResultWriter> Make(const Statement& statement,
                                            duckdb::ClientContext& context, Columns columns);
  virtual ~ResultWriter() = default;

  Status Write(duckdb::DataChunk& chunk);
  // Sends all that has been written.
  Status Flush();
  Status Finish();

 protected:
  ResultWriter(const Statement& statement, duckdb::ClientContext& context, Columns columns)
      : session_(statement.session),
        context_(context),
        columns_(std::move(columns)),
        output_(statement.output) {}

  // These append to `out_`.
  virtual Status Begin() { return {}; }
  virtual Status Add(duckdb::DataChunk& chunk) = 0;
  virtual void Release() {}
  virtual Status End() { return {}; }

  const SqlSession& session_;
  duckdb::ClientContext& context_;
  const Columns columns_;
  std::string out_;

 private:
  Status Step(const std::function<Status()>& step);

  Output& output_;
  bool begun_ = false;
};

}  // namespace freshet
