#pragma once

#include "table/bucket_state.h"

namespace freshet {

// What the local store does to a bucket: syncs, checkpoints, recovery, retention and eviction.
// Thread-safe.
class BucketUpkeep {
 public:
  struct Checkpoint {
    BucketLog::Checkpoint log;
    std::vector<KeyStore::Delta> keys;
  };
  struct Eviction {
    size_t rows = SIZE_MAX;  // How many stored ones to look at.
    bool only_as_follower = false;
    bool wait_if_busy = true;
  };
  enum class Evicted : uint8_t { kNothing, kAsLeader, kAsFollower };

  explicit BucketUpkeep(BucketState& state) : state_(state) {}

  // The committer makes these durable, and then says so.
  [[nodiscard]] LogChanges Unsynced() const;
  void Commit(const LogChanges& changes, bool in_place);

  // There is no checkpoint if nothing has changed.
  Result<std::optional<Checkpoint>> BeginCheckpoint(bool with_keys);
  void EndCheckpoint(const Checkpoint& checkpoint, bool keys_stored, bool log_stored);

  // Recovery takes the log first, and then the keys in steps until ReplayKeys() returns true.
  Status RecoverLog(std::string_view stored, Offset synced);
  Result<bool> ReplayKeys();

  // Keeps the log from `needed` on, whatever its age.
  void Expire(Timestamp now, Offset needed);
  Evicted EvictRows(const Eviction& eviction);

  // From now on every read and write fails with `reason`, and no file is touched.
  void TakeOffline(Error reason);
  // Removes the log and the stored rows of a bucket that is offline.
  Status RemoveFiles();

 private:
  BucketState& state_;
};

}  // namespace freshet
