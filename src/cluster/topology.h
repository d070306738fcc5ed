#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/result.h"

namespace freshet {

using ServerId = int32_t;
using Servers = std::vector<ServerId>;
constexpr ServerId kNobody = -1;

// Requests to one other node, one after the other. What they hold there goes with the connection,
// or once this node's session ends. Not thread-safe.
class PeerConnection {
 public:
  // Fails once an answer is no longer worth waiting for. It may be null.
  using GoOn = std::function<Status()>;

  virtual ~PeerConnection() = default;

  // Each side then knows all of the catalog and the layout that the other knew. A node that cannot
  // be reached fails it with kNotLeader, and may have carried it out or not.
  virtual Result<std::string> Ask(std::string_view method, std::string request,
                                  const GoOn& go_on) = 0;
};

// Which nodes there are, and which of them have a bucket, as far as this node has heard. A single
// node is a cluster of one. Thread-safe.
class Topology {
 public:
  struct Replicas {
    ServerId leader = kNobody;
    int32_t epoch = 0;
    Servers in_sync;
    int32_t majority = 1;  // How many must be in sync for a write.
    bool here = false;     // Whether this node has one, in sync or not.
  };

  virtual ~Topology() = default;

  [[nodiscard]] virtual ServerId self() const = 0;
  // The nodes that are running.
  [[nodiscard]] virtual Servers Members() const = 0;
  // Whether a node is down that is expected to come back with its data.
  [[nodiscard]] virtual bool IsAnyDown() const = 0;
  // Fails with the reason unless this node holds a lease.
  [[nodiscard]] virtual Status CheckMember() const = 0;
  // The server that is to run a job, or kNobody if none can. For a moment two nodes may disagree,
  // so a job's effects must be fenced.
  [[nodiscard]] virtual ServerId OwnerOf(std::string_view job) const = 0;

  [[nodiscard]] virtual Replicas ReplicasOf(StorageId bucket) const = 0;
  // Those of a table that have been placed, and have lost their leader.
  [[nodiscard]] virtual std::vector<BucketId> Leaderless(TableId table) const = 0;
  // Their number never falls.
  [[nodiscard]] virtual std::vector<BucketId> CommitLogs() const = 0;

  // To another node. Once `stop` is requested, its requests fail.
  virtual std::unique_ptr<PeerConnection> Connect(ServerId server, std::stop_token stop) = 0;
};

// That of a node which is in no cluster.
std::unique_ptr<Topology> MakeLoneTopology(ServerId self);

}  // namespace freshet
