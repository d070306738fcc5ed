#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string_view>

#include "node/node.h"
#include "server/logins.h"
#include "server/reply.h"
#include "server/sql_requests.h"
#include "wire/error_code.h"

// What the handlers of Fluss's calls are given.
namespace freshet {

class Lake;
namespace cluster {
class Cluster;
}

// What all connections share. Thread-safe.
struct Service {
  struct Counts {
    std::atomic<uint64_t> requests = 0;
    std::atomic<uint64_t> errors = 0;  // Of whole requests, and of single buckets.
  };

  Service(Node& node, Lake& lake, cluster::Cluster* cluster);

  [[nodiscard]] const Settings& settings() const { return node.storage().settings; }
  [[nodiscard]] uint64_t max_reply_bytes() const { return node.storage().budget.largest_item(); }
  [[nodiscard]] Result<cluster::Cluster*> FindCluster() const {
    if (cluster) return cluster;
    return Fail(Errc::kUnsupported, "this is a single node, as cluster.etcd.endpoints is not set");
  }

  Node& node;
  Lake& lake;
  cluster::Cluster* const cluster;  // Null on a single node.
  MemoryPool requests;              // Frames being received, and fetches that wait.
  MemoryPool replies;
  Logins logins;
  SqlRequests sql_requests;
  // One connection at a time may receive beyond `requests`, so that some frame always completes.
  std::atomic<bool> overdraft_taken = false;
  std::atomic<bool> stopping = false;
  std::atomic<int64_t> connections = 0;
  std::map<ApiKey, Counts> counts;  // Has every key that is served from the start.
};

// One client's connection. Unless they say otherwise, its members are for its own thread.
class Session {
 public:
  using Task = std::move_only_function<void()>;

  virtual ~Session() = default;

  // Runs `task` on the connection's thread, or never if it closes first. Thread-safe.
  virtual void Post(Task task) = 0;
  // The same for a task that reads rows, which waits until there is room for a large reply.
  virtual void Defer(Task task) = 0;
  // Defers `task` after `delay`. Until then the connection keeps it, unless it is cancelled.
  virtual int64_t StartTimer(Millis delay, Task task) = 0;
  virtual void CancelTimer(int64_t timer) = 0;
  // Runs `task` on one of the threads that are kept for calls that may wait long.
  virtual void RunBlocking(Task task) = 0;
  // The same for one that waits only for the meta store, so that a slow lake does not hold it up.
  virtual void RunOnMetadata(Task task) = 0;
  // The same on the thread that hashes passwords, so that guesses hold up no other work.
  virtual void RunHashing(Task task) = 0;
  virtual void Send(int32_t request_id, Reply reply) = 0;

  std::string listener;  // Its name.
  Address advertised;    // Where this client reaches the server.
  bool sasl = false;
  bool authenticated = false;
  Identity identity;  // A blocking task may read it too.
};

// A request that awaits its one reply.
struct Call {
  // Call it on the connection's thread.
  void Answer(Reply reply) const {
    if (reply.failed()) CountError();
    session->Send(header.id, std::move(reply));
  }
  // Answers with what `work` gives on a thread for calls that wait.
  void AnswerBlocking(std::move_only_function<Result<Reply>()> work,
                      decltype(&Session::RunBlocking) run = &Session::RunBlocking) const {
    std::invoke(run, *session, [call = *this, work = std::move(work)]() mutable {
      Result<Reply> reply = work();
      call.session->Post(
          [call, reply = reply ? *std::move(reply) : Reply(reply.error())]() mutable {
            call.Answer(std::move(reply));
          });
    });
  }
  void CountError() const { ++service->counts.at(header.key).errors; }
  [[nodiscard]] Node& node() const { return service->node; }

  // Whether the client may do this. Every handler asks before it shows or changes anything.
  [[nodiscard]] Status Check(Operation operation, const Resource& resource) const {
    return node().access().Check(session->identity, operation, resource);
  }
  [[nodiscard]] Status Check(Operation operation, TableId table) const {
    if (node().access().Unrestricted(session->identity)) return {};
    return Check(operation, Resource::Table(TRY(node().catalog().GetTable(table))->path));
  }

  Service* service;
  std::shared_ptr<Session> session;
  RequestHeader header;
};

inline Status ParseBody(google::protobuf::MessageLite& request, std::string_view body) {
  if (request.ParsePartialFromString(body) && request.IsInitialized()) return {};
  return Fail(Errc::kMalformed, "the request's body is cut short or lacks a required field");
}

std::optional<PartitionId> PartitionOf(const auto& part) {
  return part.has_partition_id() ? std::optional(PartitionId{part.partition_id()}) : std::nullopt;
}

IfMissing IfMissingOf(const auto& request) {
  return request.ignore_if_missing() ? IfMissing::kIgnore : IfMissing::kFail;
}

TablePath PathOf(const auto& request) {
  return {request.path().database(), request.path().table()};
}

// The table that a request names, if the client may do this to it.
Result<TablePath> CheckedPath(const Call& call, Operation operation, const auto& request) {
  TRY(call.Check(operation, Resource::Table(PathOf(request))));
  return PathOf(request);
}

// The bucket that a part of a request names, for a message with Fluss's usual two optional fields.
Result<std::shared_ptr<Bucket>> FindBucket(const Call& call, Operation operation, int64_t table,
                                           const auto& part, int32_t index) {
  TRY(call.Check(operation, TableId{table}));
  return call.node().buckets().Find(
      {TableId{table}, PartitionOf(part), index},
      part.has_routing_bucket_count() ? std::optional(part.routing_bucket_count()) : std::nullopt);
}

// Puts a bucket's failure into its part of a reply.
void FailBucket(const Call& call, auto& part, const Error& error) {
  SetError(part, error);
  call.CountError();
}

// Gives `read` each bucket of a request, with the part that asks and the part that
// answers.
void ReadEach(const Call& call, const auto& request, auto& response, const auto& read) {
  for (const auto& part : request.buckets()) {
    auto& answer = *response.add_buckets();
    const Status status =
        FindBucket(call, Operation::kRead, request.table_id(), part, part.bucket_id())
            .and_then([&](const auto& bucket) { return read(*bucket, part, answer); });
    if (!status) {
      answer.Clear();
      FailBucket(call, answer, status.error());
    }
    answer.set_bucket_id(part.bucket_id());
    if (part.has_partition_id()) answer.set_partition_id(part.partition_id());
    call.node().row_keeper().Trim();
  }
}

}  // namespace freshet
