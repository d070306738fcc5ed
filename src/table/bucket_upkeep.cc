#include "table/bucket_upkeep.h"

namespace freshet {

LogChanges BucketUpkeep::Unsynced() const {
  const MutexLock lock(state_.mutex);
  return state_.offline ? LogChanges() : state_.log.Unsynced();
}

void BucketUpkeep::Commit(const LogChanges& changes, bool in_place) {
  Wakeups wakeups;
  const MutexLock lock(state_.mutex);
  state_.log.MarkSynced(changes, in_place);
  if (changes.end.point.offset > state_.log.committed()) state_.Advance(wakeups, changes.end);
}

Result<std::optional<BucketUpkeep::Checkpoint>> BucketUpkeep::BeginCheckpoint(bool with_keys) {
  const MutexLock lock(state_.mutex);
  const bool keys_changed = with_keys && state_.keyed && state_.keys.rows->changed();
  if (state_.offline || (!state_.log.changed() && !keys_changed)) return std::nullopt;
  Checkpoint checkpoint{TRY(state_.log.BeginCheckpoint())};
  if (keys_changed)
    state_.keys.ForEach([&](KeyIndex& index) { checkpoint.keys.push_back(index.Freeze()); });
  return checkpoint;
}

void BucketUpkeep::EndCheckpoint(const Checkpoint& checkpoint, bool keys_stored, bool log_stored) {
  const MutexLock lock(state_.mutex);
  if (!checkpoint.keys.empty())
    state_.keys.ForEach([&](KeyIndex& index) { index.Thaw(keys_stored); });
  if (log_stored) state_.log.EndCheckpoint(checkpoint.log);
}

Status BucketUpkeep::RecoverLog(std::string_view stored, Offset synced) {
  const MutexLock lock(state_.mutex);
  TRY(state_.LoadKeys());
  const Offset keys_end = state_.keyed ? state_.keys.rows->committed() : Offset{};
  BucketLog& log = state_.log;
  TRY(log.Recover(stored, std::max(synced, keys_end)));
  if (state_.replica.Leads()) return {};
  // Only a leader can tell how much more is committed.
  return log.SetCommitted(std::max(log.start(), keys_end));
}

Result<bool> BucketUpkeep::ReplayKeys() {
  const MutexLock lock(state_.mutex);
  return state_.ReplayKeys();
}

void BucketUpkeep::Expire(Timestamp now, Offset needed) {
  const MutexLock lock(state_.mutex);
  if (state_.offline) return;
  state_.log.ExpireWriters(now - state_.storage.settings.writer_expiration);
  for (const auto& pin : state_.pins) {
    if (const auto pinned = pin.lock()) needed = std::min(needed, pinned->load());
  }
  if (state_.keyed) needed = std::min(needed, state_.keys.rows->committed());
  const std::shared_ptr<const TableInfo> info = state_.table()->info;
  if (info->options.tiering.enabled) needed = std::min(needed, state_.storage.tiered.Of(state_.id));
  if (const auto ttl = info->options.log_ttl) state_.log.Expire(now, *ttl, needed);
}

BucketUpkeep::Evicted BucketUpkeep::EvictRows(const Eviction& eviction) {
  if (!state_.keyed) return Evicted::kNothing;
  std::unique_lock<std::mutex> lock(state_.mutex, std::defer_lock);
  eviction.wait_if_busy ? lock.lock() : void(lock.try_lock());
  if (!lock) return Evicted::kNothing;
  state_.mutex.AssumeHeld();
  const bool follower = state_.replica.role == Replica::Role::kFollower;
  if (eviction.only_as_follower && !follower) return Evicted::kNothing;
  size_t seen = 0;
  state_.keys.ForEach([&](KeyIndex& index) { seen += index.Evict(eviction.rows); });
  if (seen == 0) return Evicted::kNothing;
  return follower ? Evicted::kAsFollower : Evicted::kAsLeader;
}

void BucketUpkeep::TakeOffline(Error reason) {
  Wakeups wakeups;
  const MutexLock lock(state_.mutex);
  state_.offline = std::move(reason);
  state_.Advance(wakeups);
}

Status BucketUpkeep::RemoveFiles() {
  Storage& storage = state_.storage;
  const StorageId id = state_.id.storage();
  TRY(storage.files.RemoveLog(id));
  TRY(storage.keys->Drop(TombstonesOf(id)));
  return storage.keys->Drop(id);
}

}  // namespace freshet
