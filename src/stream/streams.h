#pragma once

#include "base/mutex.h"
#include "stream/running_query.h"

namespace freshet::stream {

// A server's stream SQL: its definitions, and the queries that run. In a cluster, each node runs
// some of them. Thread-safe.
class Streams {
 public:
  // Registers its statements with `sql`. Both arguments outlive it. Call it before the node's
  // background work starts.
  static Result<std::unique_ptr<Streams>> Open(Sql& sql, Directory& directory);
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

  // Fails if there are too many queries for another to run, or to be added.
  Status CheckRoom(bool adding) REQUIRES(defining);
  // Stores the query, with the sink if it has made one, and starts it.
  Status Add(const QueryDefinition& definition) REQUIRES(defining);
  // Stops the query, and starts it again unless it is now terminated. This and the next fail with
  // kConflict if another node has changed the query since it was read.
  Status Change(const QueryDefinition& read, const QueryDefinition& definition) REQUIRES(defining);
  // For a query that is terminated.
  Status Remove(const RunningQuery& query) REQUIRES(defining);

  Mutex defining;  // Held by a statement that changes a definition.

 private:
  Streams(Sql& sql, Directory& directory);
  Result<job::Roster::Handle> MakeQuery(const std::string& stored,
                                        const job::Roster::Handle& previous);
  // Lets this node's logs expire as far as the queries of other nodes have read.
  void FollowOthers(const std::stop_token& stop);
  // Drops the state tables of queries that do not exist.
  Status DropUnusedState();

  Sql& sql_;
  Directory& directory_;
  std::chrono::steady_clock::time_point next_following_;  // Only FollowOthers() uses it.
  job::Roster roster_;
};

}  // namespace freshet::stream
