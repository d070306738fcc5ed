#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/mutex.h"
#include "cluster/etcd/mirror.h"
#include "cluster/topology.h"

// Who is in the cluster and where its buckets are, and how etcd holds that.
namespace freshet::cluster {

// These have Fluss's numbers.
enum class Tag : int8_t { kNone = -1, kPermanentOffline, kTemporaryOffline };
inline std::string_view format_as(Tag tag) {
  return tag == Tag::kPermanentOffline ? "PERMANENT_OFFLINE" : "TEMPORARY_OFFLINE";
}

// A node that has been in the cluster, running or not.
struct Server {
  std::string disk;  // A random name of its data folder.
  std::string rack;
  Tag tag = Tag::kNone;

  int64_t revision = 0;
};

// A node that holds a lease.
struct Member {
  std::map<std::string, Address> listeners;
  Address peer;  // Where other nodes reach it.
  bool leaving = false;

  int64_t session = 0;  // The revision at which it joined.
};

struct Placement {
  bool operator==(const Placement&) const = default;
  // The replicas once nothing moves.
  [[nodiscard]] const Servers& outcome() const { return wanted.empty() ? replicas : wanted; }
  // How many replicas must be in sync for a write. Those that are joining do not count, so writes
  // go on while a new replica is copied.
  [[nodiscard]] int32_t majority() const;
  // These keep `joining` and `departed` up to date.
  void SetReplicas(Servers next);
  void SetInSync(Servers next);

  BucketId bucket;
  Servers replicas;  // The first leads, if it can.
  // Each has all that is committed. Only the leader adds one, and only these are elected.
  Servers in_sync;
  Servers wanted;  // What `replicas` are to be once these are in sync. Empty if nothing moves.
  ServerId leader = kNobody;
  int64_t session = 0;  // The leader's. It leads no longer than that lasts.
  int32_t epoch = 0;
  int32_t lossless_since = 0;  // The last epoch whose leader was elected though not in sync.
  Servers joining;             // The replicas that were added later, and have never been in sync.
  // The replicas that have left `in_sync`, the last to leave first. Each has all that was committed
  // before it left.
  Servers departed;

  int64_t revision = 0;
};

struct Move {
  BucketId bucket;
  Servers from;
  Servers to;
};

// The last that was started.
struct Rebalance {
  // These have Fluss's numbers.
  enum class State : uint8_t { kRunning = 1, kCompleted = 3, kCancelled = 4 };

  std::string id;
  State state = State::kRunning;
  std::vector<Move> moves;

  int64_t revision = 0;
};

// The cluster at one revision.
struct Layout {
  // Null if there is none.
  [[nodiscard]] const Member* FindMember(ServerId id) const;
  [[nodiscard]] const Placement* FindPlacement(StorageId id) const;
  // kNobody unless the leader's session lasts.
  [[nodiscard]] ServerId LeaderOf(const Placement& placement) const;
  // Whether it is a member that is neither leaving nor tagged.
  [[nodiscard]] bool IsAvailable(ServerId id) const;
  // The servers that can be given replicas.
  [[nodiscard]] int32_t CountStaying() const;
  // The oldest member.
  [[nodiscard]] ServerId coordinator() const;
  [[nodiscard]] bool IsDone(const Move& move) const;

  std::map<ServerId, Server> servers;
  std::map<ServerId, Member> members;
  std::map<StorageId, std::shared_ptr<const Placement>> placements;
  std::shared_ptr<const Rebalance> rebalance;  // May be null.
};

constexpr std::string_view kServerPrefix = "layout/server/";
constexpr std::string_view kMemberPrefix = "layout/member/";
constexpr std::string_view kBucketPrefix = "layout/bucket/";

// The layout that those of the entries hold which are part of one.
Result<Layout> ParseLayout(const EtcdEntries& entries);

std::string KeyOfMember(ServerId id);
std::string KeyOfBucket(StorageId id);

// Each stores a record, if it still has that revision.
Etcd::Transaction Replace(ServerId id, const Server& server);
Etcd::Transaction Replace(const Placement& placement);
Etcd::Transaction Replace(const Rebalance& rebalance);
// If it still has that session.
Etcd::Transaction Replace(ServerId id, const Member& member, int64_t lease);
Etcd::Condition StillMember(ServerId id, int64_t session);

// The layout as the mirror has it. Thread-safe.
class CurrentLayout {
 public:
  // `mirror` outlives it.
  Status Follow(Mirror& mirror);

  [[nodiscard]] std::shared_ptr<const Layout> Get() const {
    const MutexLock lock(mutex_);
    return layout_;
  }

 private:
  Status Absorb(std::span<const Etcd::Entry> entries);

  mutable Mutex mutex_;
  std::shared_ptr<const Layout> layout_ GUARDED_BY(mutex_) = std::make_shared<Layout>();
  Mirror::Following following_;
};

}  // namespace freshet::cluster
