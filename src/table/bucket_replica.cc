#include "table/bucket_replica.h"

#include "table/internal_buckets.h"

namespace freshet {

using Role = Replica::Role;

void BucketReplica::Follow(int32_t epoch) {
  Wakeups wakeups;
  const MutexLock lock(state_.mutex);
  Replica& replica = state_.replica;
  if (epoch < replica.epoch || (epoch == replica.epoch && replica.role == Role::kFollower)) return;
  replica.role = Role::kFollower;
  replica.epoch = epoch;
  ++replica.demotions;
  replica.replicated = {};
  replica.matched = replica.resigning = replica.lacks_fences = false;
  replica.on_write = nullptr;
  state_.TruncateKeys(state_.log.committed());
  state_.Advance(wakeups);
}

void BucketReplica::Lead(int32_t epoch, std::shared_ptr<const Lease> lease,
                         std::function<void()> on_write) {
  Follow(epoch);
  const MutexLock lock(state_.mutex);
  Replica& replica = state_.replica;
  if (epoch != replica.epoch) return;
  replica.role = Role::kElected;
  if (epoch > Replica::kFirstEpoch) replica.replicated = Replica::kUncompared;
  replica.lease = std::move(lease);
  replica.on_write = std::move(on_write);
  replica.lacks_fences = state_.keyed && !IsInternal(state_.id) && epoch > Replica::kFirstEpoch;
  ++state_.storage.counters.elections;
  state_.log.SetLeaderEpoch(epoch);
}

bool BucketReplica::follows() const {
  const MutexLock lock(state_.mutex);
  return state_.replica.role == Role::kFollower;
}

Status BucketReplica::CheckRole(As role, int32_t epoch) const {
  TRY(state_.CheckOnline());
  const Replica& replica = state_.replica;
  if (replica.unfit) return Fail(Errc::kDamaged, "{}", replica.unfit->message);
  if (replica.epoch == epoch && (replica.role == Role::kFollower) == (role == As::kFollower) &&
      !replica.cutting)
    return {};
  return Fail(Errc::kNotLeader, "the bucket is in epoch {}, and not ready for {}", replica.epoch,
              epoch);
}

void BucketReplica::Resign() {
  const MutexLock lock(state_.mutex);
  state_.replica.resigning = state_.replica.role != Role::kFollower;
}

void BucketReplica::SetReplicated(int32_t epoch, Offset offset, int32_t in_sync, int32_t majority) {
  Wakeups wakeups;
  const MutexLock lock(state_.mutex);
  Replica& replica = state_.replica;
  if (epoch != replica.epoch || replica.role == Role::kFollower) return;
  replica.replicated = offset;
  replica.in_sync = in_sync;
  replica.majority = majority;
  state_.Advance(wakeups);
}

void BucketReplica::AfterReplication(int32_t epoch, Replica::Waiter waiter) {
  Wakeups wakeups;
  const MutexLock lock(state_.mutex);
  Replica& replica = state_.replica;
  if (replica.epoch != epoch || replica.role != Role::kLeader) {
    wakeups.waiters.emplace_back(std::move(waiter), state_.NotLeader());
  } else if (epoch == Replica::kSoleEpoch) {
    wakeups.waiters.emplace_back(std::move(waiter), Status());
  } else {
    const auto place =
        std::ranges::upper_bound(replica.waiters, waiter.end, {}, &Replica::Waiter::end);
    replica.waiters.insert(place, std::move(waiter));
    state_.Advance(wakeups);
  }
}

Result<BucketReplica::History> BucketReplica::Describe(int32_t epoch) const {
  const MutexLock lock(state_.mutex);
  TRY(CheckRole(As::kLeader, epoch));
  const BucketLog& log = state_.log;
  return History{log.lineage(), log.start() > Offset{} ? log.WritersAtStart() : ""};
}

Result<Shipment> BucketReplica::Ship(int32_t epoch, Offset from, uint64_t max_bytes) {
  const MutexLock lock(state_.mutex);
  TRY(CheckRole(As::kLeader, epoch));
  return state_.log.Ship(from, max_bytes);
}

Result<BucketReplica::Keys> BucketReplica::CaptureKeys() {
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckServingKeys());
  Keys keys{TRY(state_.keys.rows->Capture())};
  if (state_.keys.tombstones) keys.tombstones = TRY(state_.keys.tombstones->Capture());
  return keys;
}

void BucketReplica::NoteLag(bool lagging) {
  const MutexLock lock(state_.mutex);
  std::optional<Replica::Lag>& lag = state_.replica.lag;
  if (!lagging) lag.reset();
  if (lagging && !lag) lag = {state_.storage.clock.Now(), state_.log.committed()};
}

Result<BucketReplica::Match> BucketReplica::MatchLeader(int32_t epoch, const History& leader,
                                                        MayCut may_cut) {
  const MutexLock lock(state_.mutex);
  TRY(CheckRole(As::kFollower, epoch));
  BucketLog& log = state_.log;
  Replica& replica = state_.replica;
  const Lineage own = log.lineage();
  const std::optional<Offset> agreed = FindAgreement(own, log.committed(), leader.lineage, epoch);
  if (agreed == log.end()) return replica.matched = true, Match::kPrefix;
  // Its keys and rowsets are still those of a prefix of the leader's log.
  const bool behind = log.committed() < leader.lineage.start &&
                      (log.end() == Offset{} ||
                       (own.runs.empty() ? 0 : own.runs.back().epoch) >= leader.lossless_since);
  if (!agreed && !behind) return Match::kHopeless;
  if (may_cut == MayCut::kNo) return agreed ? Match::kDiverged : Match::kBehind;
  if (agreed) {
    TRY(log.Truncate(*agreed));
  } else {
    TRY(state_.LoadKeys());
    log.StartAt(leader.lineage.start, leader.writers);
    replica.rowsets_cloned = false;
  }
  replica.matched = replica.cutting = true;
  return agreed ? Match::kDiverged : Match::kBehind;
}

Result<LogChanges> BucketReplica::TrimFiles() {
  const MutexLock lock(state_.mutex);
  return state_.offline ? LogChanges() : state_.log.TrimFiles();
}

void BucketReplica::EndCutting() {
  const MutexLock lock(state_.mutex);
  state_.replica.cutting = false;
}

Status BucketReplica::Receive(int32_t epoch, const Entries& entries) {
  if (!entries.batches.empty()) TRY(state_.storage.gate.Admit(entries.batches.size()));
  Wakeups wakeups;
  const MutexLock lock(state_.mutex);
  TRY(CheckRole(As::kFollower, epoch));
  Replica& replica = state_.replica;
  if (!replica.matched) return Fail(Errc::kOffsetOutOfRange, "the logs have not been compared");
  const Offset before = state_.log.end();
  const Status received = state_.log.Receive(entries.epoch, entries.batches, entries.annex);
  state_.Count(state_.log.end() - before, entries.batches.size());
  replica.replicated = std::max(replica.replicated, entries.committed);
  state_.Advance(wakeups);
  return received;
}

Result<Offset> BucketReplica::Acknowledge(int32_t epoch) const {
  const MutexLock lock(state_.mutex);
  TRY(CheckRole(As::kFollower, epoch));
  return state_.storage.settings.durability == Durability::kOs ? state_.log.end()
                                                               : state_.log.synced();
}

bool BucketReplica::CatchUpKeys() {
  Wakeups wakeups;
  const MutexLock lock(state_.mutex);
  const Result<bool> done = state_.ReplayKeys();
  if (!done) state_.replica.unfit = done.error();
  if (state_.replica.role == Role::kElected) state_.Advance(wakeups);
  return done.value_or(true);
}

Status BucketReplica::ReloadKeys() {
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckOnline());
  return state_.LoadKeys();
}

void BucketReplica::NoteRowsetsCloned(Offset start) {
  const MutexLock lock(state_.mutex);
  state_.replica.rowsets_cloned = start == state_.log.start();
}

void BucketReplica::AssumeCommitted(Offset offset) {
  const MutexLock lock(state_.mutex);
  BucketLog& log = state_.log;
  if (state_.offline || offset <= log.committed()) return;
  const Status moved = offset <= log.end()
                           ? log.SetCommitted(offset)
                           : Fail(Errc::kDamaged, "its rowsets go further than its log");
  if (!moved) state_.replica.unfit = moved.error();
}

void BucketReplica::Condemn(Error damage) {
  const MutexLock lock(state_.mutex);
  state_.replica.unfit = std::move(damage);
}

}  // namespace freshet
