#pragma once

#include "table/bucket_state.h"

namespace freshet {

// A bucket's part in replication: as the leader, as a follower, and as either end of a clone.
// Thread-safe.
class BucketReplica {
 public:
  // A keyed bucket's views at one offset.
  struct Keys {
    std::unique_ptr<RowCursor> rows;
    std::unique_ptr<RowCursor> tombstones;  // May be null.
  };
  // What a follower compares its log with.
  struct History {
    Lineage lineage;
    std::string writers;
    // A replica from before this epoch may have committed rows that the leader never had.
    int32_t lossless_since = 0;
  };
  enum class Match : uint8_t {
    kPrefix,
    kDiverged,  // If it may, it has cut its log in memory. See Checkpointer::Cut().
    kBehind,    // The same, but its log starts anew where the leader's does.
    kHopeless,  // It must be erased.
  };
  enum class MayCut : uint8_t { kNo, kYes };
  // Batches from the leader, or only its committed offset.
  struct Entries {
    int32_t epoch = 0;
    std::string_view batches;
    std::string_view annex;
    Offset committed{};
  };

  explicit BucketReplica(BucketState& state) : state_(state) {}

  // These two ignore an epoch that is past. `on_write` must not block.
  void Lead(int32_t epoch, std::shared_ptr<const Lease> lease, std::function<void()> on_write);
  void Follow(int32_t epoch);
  [[nodiscard]] bool follows() const;

  // For a leader. One that has resigned serves nothing new, but still commits.
  void Resign();
  void SetReplicated(int32_t epoch, Offset offset, int32_t in_sync, int32_t majority);
  // Tells the waiter, on any thread, once its offset is committed or the epoch is over.
  void AfterReplication(int32_t epoch, Replica::Waiter waiter);
  [[nodiscard]] Result<History> Describe(int32_t epoch) const;
  Result<Shipment> Ship(int32_t epoch, Offset from, uint64_t max_bytes);
  // The keys that a follower clones.
  Result<Keys> CaptureKeys();
  // Says whether any other replica is out of sync.
  void NoteLag(bool lagging);

  // For a follower, which receives nothing in an epoch before it has matched its leader.
  Result<Match> MatchLeader(int32_t epoch, const History& leader, MayCut may_cut);
  Result<LogChanges> TrimFiles();
  void EndCutting();
  Status Receive(int32_t epoch, const Entries& entries);
  // How much of the log it can answer for.
  [[nodiscard]] Result<Offset> Acknowledge(int32_t epoch) const;
  // Until it leads, a replica applies committed batches to its keys by this. True once all are.
  bool CatchUpKeys();
  // Forgets the keys that are only in memory, and takes those of the store. No checkpoint may be
  // under way.
  Status ReloadKeys();
  // Records that rowsets were cloned up to `start`, the log's first offset.
  void NoteRowsetsCloned(Offset start);

  // For a replica that has just been recovered: a view of its log shows that much to be committed.
  void AssumeCommitted(Offset offset);
  // Has the replica handed over, erased and copied anew.
  void Condemn(Error damage);

 private:
  enum class As : uint8_t { kLeader, kFollower };

  [[nodiscard]] Status CheckRole(As role, int32_t epoch) const REQUIRES(state_.mutex);

  BucketState& state_;
};

}  // namespace freshet
