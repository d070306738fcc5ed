#pragma once

#include "catalog/stored_jobs.h"
#include "stream/running_query.h"

namespace freshet::stream {

// A server's stream SQL: its definitions, and the queries that run. In a cluster, each node runs
// some of them. Thread-safe.
class Streams {
 public:
  // Registers its statements with `sql`, which outlives it. Call it before the node's background
  // work starts.
  static Result<std::unique_ptr<Streams>> Open(Sql& sql);
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

  // Resumes the queries.
  void Start();

  Directory& directory() { return directory_; }
  Context ContextOf(const Statement& statement) { return {sql_, directory_, statement.stop}; }
  // Oldest first.
  std::vector<std::shared_ptr<RunningQuery>> Queries();
  // Those that are not terminated.
  std::vector<QueryDefinition> ActiveQueries();
  // From the nodes that have them.
  std::vector<RunningQuery::Report> Reports(std::span<const std::shared_ptr<RunningQuery>> queries);
  // Of those that this node runs.
  std::vector<RunningQuery::Report> OwnReports();

  // Held by a statement that changes a definition, and for the calls below.
  std::mutex& defining() { return defining_; }
  // Fails if there are too many queries for another to run, or to be added.
  Status CheckRoom(bool adding);
  // Stores the query, with the sink if it has made one, and starts it.
  Status Add(const QueryDefinition& definition);
  // Stops the query, and starts it again unless it is now terminated. This and the next fail with
  // kConflict if another node has changed the query since it was read.
  Status Change(const QueryDefinition& read, const QueryDefinition& definition);
  // For a query that is terminated.
  Status Remove(const QueryDefinition& definition);

 private:
  struct Entry {
    std::shared_ptr<RunningQuery> query;
    int64_t generation = 0;  // Of the definition that it was last started with.
    bool here = false;
  };

  explicit Streams(Sql& sql);
  [[nodiscard]] bool Owns(const std::string& id) const {
    return sql_.node().peers().Owns(stored_.KeyOf(id));
  }
  // Has the queries be as they are stored, and run where they should.
  Status Reconcile();
  // Drops the state tables of queries that do not exist.
  Status DropUnusedState();
  void Supervise(const std::stop_token& stop);
  static RunningQuery::Report OwnReport(RunningQuery& query);

  Sql& sql_;
  Directory directory_;
  std::unique_ptr<OutsideTables> outside_;
  std::mutex defining_;
  StoredJobs stored_;

  std::mutex reconciling_;  // Taken before `mutex_`.
  bool started_ = false;
  std::map<std::string, Entry> entries_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<RunningQuery>> queries_;

  Peers::Serving serving_;
  std::jthread supervisor_;
};

}  // namespace freshet::stream
