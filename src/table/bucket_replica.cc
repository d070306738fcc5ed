// What a bucket does only in a cluster.

#include "table/bucket.h"

namespace freshet {

using Role = Replica::Role;

std::unexpected<Error> Bucket::NotLeader() const {
  return Fail(Errc::kNotLeader, "server {} does not lead bucket {} of table {}",
              storage_.settings.server_id, id_.index, table()->info->path);
}

bool Bucket::IsServing() const {
  return replica_.role == Role::kAlone ||
         (replica_.role == Role::kLeader && !replica_.resigning && replica_.lease->valid());
}

bool Bucket::follows() const {
  const Lock lock(mutex_);
  return replica_.role == Role::kFollower;
}

Result<int32_t> Bucket::CheckServing(int32_t min_in_sync) const {
  const Lock lock = TRY(LockServing());
  const int32_t needed = replica_.InSyncNeeded(min_in_sync);
  if (replica_.in_sync >= needed) return replica_.epoch;
  return Fail(
      Errc::kTooFewReplicas,
      "bucket {} of table {} has {} in-sync replicas, and a write needs {}, which is {}", id_.index,
      table()->info->path, replica_.in_sync, needed,
      needed == replica_.majority ? "a majority" : "log.replica.min-in-sync-replicas-number");
}

Bucket::Progress Bucket::progress() const {
  const Lock lock(mutex_);
  return {log_.start(),
          log_.committed(),
          log_.end(),
          replica_.role == Role::kLeader,
          replica_.lacks_fences,
          offline_ || replica_.unfit,
          LacksKeys(),
          replica_.rowsets_cloned,
          replica_.lag};
}

void Bucket::AfterReplication(int32_t epoch, Replica::Waiter waiter) {
  Lock lock(mutex_);
  if (replica_.epoch != epoch || replica_.role != Role::kLeader) {
    const bool alone = replica_.role == Role::kAlone;
    lock.unlock();
    waiter.done(alone ? Status() : NotLeader());
    return;
  }
  const auto place =
      std::ranges::upper_bound(replica_.waiters, waiter.end, {}, &Replica::Waiter::end);
  replica_.waiters.insert(place, std::move(waiter));
  Advance(std::move(lock));
}

void Bucket::Advance(Lock lock) {
  const Offset before = log_.committed();
  const Offset durable =
      storage_.settings.durability == Durability::kOs ? log_.end() : log_.synced();
  if (const Offset goal = std::min(durable, replica_.replicated); goal > before && !offline_) {
    if (const Status moved = log_.SetCommitted(goal); !moved) replica_.unfit = moved.error();
  }
  const Offset committed = log_.committed();
  if (replica_.role == Role::kLeader) {
    if (committed > before) keys_.ForEach([&](KeyIndex& index) { index.Commit(committed); });
  } else if (replica_.role == Role::kElected && committed == log_.end() &&
             replica_.replicated != Replica::kUncompared && !replica_.cutting &&
             (!keyed_ || keys_.rows->committed() == committed)) {
    replica_.role = Role::kLeader;
  }

  const bool leads = replica_.role == Role::kLeader && replica_.lease->valid() && !offline_;
  const int32_t in_sync = replica_.in_sync;
  std::vector<Replica::Waiter> due;
  for (auto& all = replica_.waiters; !all.empty() && (!leads || all.front().end <= committed);
       all.pop_front()) {
    Replica::Waiter& waiter = due.emplace_back(std::move(all.front()));
    waiter.min_in_sync = replica_.InSyncNeeded(waiter.min_in_sync);
  }
  if (committed > before || !leads) {
    WakeWatchers(std::move(lock));
  } else {
    lock.unlock();
  }
  for (Replica::Waiter& waiter : due) {
    if (!leads) {
      waiter.done(NotLeader());
    } else if (in_sync < waiter.min_in_sync) {
      waiter.done(Fail(Errc::kTooFewReplicasAfterWrite,
                       "the write reached {} of the {} replicas that it needs", in_sync,
                       waiter.min_in_sync));
    } else {
      waiter.done({});
    }
  }
}

void Bucket::Follow(int32_t epoch) {
  Lock lock(mutex_);
  if (epoch < replica_.epoch || (epoch == replica_.epoch && replica_.role == Role::kFollower))
    return;
  replica_.role = Role::kFollower;
  replica_.epoch = epoch;
  replica_.replicated = {};
  replica_.matched = replica_.resigning = replica_.lacks_fences = false;
  replica_.on_write = nullptr;
  keys_.ForEach([&](KeyIndex& index) { index.Truncate(log_.committed()); });
  Advance(std::move(lock));
}

void Bucket::Lead(int32_t epoch, std::shared_ptr<const Lease> lease,
                  std::function<void()> on_write) {
  Follow(epoch);
  const Lock lock(mutex_);
  if (epoch != replica_.epoch) return;
  replica_.role = Role::kElected;
  if (epoch > Replica::kFirstEpoch) replica_.replicated = Replica::kUncompared;
  replica_.lease = std::move(lease);
  replica_.on_write = std::move(on_write);
  replica_.lacks_fences = keyed_ && !IsInternal(id_) && epoch > Replica::kFirstEpoch;
  ++storage_.counters.elections;
  log_.SetLeaderEpoch(epoch);
}

void Bucket::NoteFencesRestored(int32_t epoch) {
  const Lock lock(mutex_);
  if (epoch == replica_.epoch) replica_.lacks_fences = false;
}

void Bucket::Resign() {
  const Lock lock(mutex_);
  replica_.resigning = replica_.role != Role::kFollower;
}

void Bucket::SetReplicated(int32_t epoch, Offset offset, int32_t in_sync, int32_t majority) {
  Lock lock(mutex_);
  if (epoch != replica_.epoch || replica_.role == Role::kFollower) return;
  replica_.replicated = offset;
  replica_.in_sync = in_sync;
  replica_.majority = majority;
  Advance(std::move(lock));
}

Result<Bucket::Lock> Bucket::LockAs(bool leader, int32_t epoch) const {
  Lock lock = TRY(LockOnline());
  if (replica_.unfit) return Fail(Errc::kDamaged, "{}", replica_.unfit->message);
  if (replica_.epoch == epoch && (replica_.role != Role::kFollower) == leader && !replica_.cutting)
    return lock;
  return Fail(Errc::kNotLeader, "the bucket is in epoch {}, and not ready for {}", replica_.epoch,
              epoch);
}

Result<Bucket::History> Bucket::Describe(int32_t epoch) const {
  const Lock lock = TRY(LockAs(true, epoch));
  return History{log_.lineage(), log_.start() > Offset{} ? log_.WritersAtStart() : ""};
}

Result<Shipment> Bucket::Ship(int32_t epoch, Offset from, uint64_t max_bytes) {
  const Lock lock = TRY(LockAs(true, epoch));
  return log_.Ship(from, max_bytes);
}

Result<Bucket::Match> Bucket::MatchLeader(int32_t epoch, const History& leader, MayCut may_cut) {
  const Lock lock = TRY(LockAs(false, epoch));
  const Lineage own = log_.lineage();
  const std::optional<Offset> agreed = FindAgreement(own, log_.committed(), leader.lineage, epoch);
  if (agreed == log_.end()) return replica_.matched = true, Match::kPrefix;
  // Its keys and rowsets are still those of a prefix of the leader's log.
  const bool behind = log_.committed() < leader.lineage.start &&
                      (log_.end() == Offset{} ||
                       (own.runs.empty() ? 0 : own.runs.back().epoch) >= leader.lossless_since);
  if (!agreed && !behind) return Match::kHopeless;
  if (may_cut == MayCut::kNo) return agreed ? Match::kDiverged : Match::kBehind;
  if (agreed) {
    TRY(log_.Truncate(*agreed));
  } else {
    TRY(LoadViews());
    log_.StartAt(leader.lineage.start, leader.writers);
    replica_.rowsets_cloned = false;
  }
  replica_.matched = replica_.cutting = true;
  return agreed ? Match::kDiverged : Match::kBehind;
}

Result<LogChanges> Bucket::TrimFiles() {
  const Lock lock(mutex_);
  return offline_ ? LogChanges() : log_.TrimFiles();
}

void Bucket::EndCutting() {
  const Lock lock(mutex_);
  replica_.cutting = false;
}

Status Bucket::Receive(int32_t epoch, const Delivery& delivery) {
  if (!delivery.batches.empty()) TRY(storage_.gate.Admit(delivery.batches.size()));
  Lock lock = TRY(LockAs(false, epoch));
  if (!replica_.matched) return Fail(Errc::kOffsetOutOfRange, "the logs have not been compared");
  const Offset before = log_.end();
  const Status received = log_.Receive(delivery.epoch, delivery.batches, delivery.annex);
  Count(log_.end() - before, delivery.batches.size());
  replica_.replicated = std::max(replica_.replicated, delivery.committed);
  Advance(std::move(lock));
  return received;
}

Result<Offset> Bucket::Acknowledge(int32_t epoch) const {
  const Lock lock = TRY(LockAs(false, epoch));
  return storage_.settings.durability == Durability::kOs ? log_.end() : log_.synced();
}

bool Bucket::CatchUpKeys() {
  const Result<bool> done = ReplayKeys();
  Lock lock(mutex_);
  if (!done) replica_.unfit = done.error();
  if (replica_.role == Role::kElected) Advance(std::move(lock));
  return done.value_or(true);
}

Result<Bucket::Keys> Bucket::CaptureKeys() {
  const Lock lock = TRY(LockKeyed());
  Keys keys{TRY(keys_.rows->Capture())};
  if (keys_.tombstones) keys.tombstones = TRY(keys_.tombstones->Capture());
  return keys;
}

Status Bucket::ReloadKeys() {
  const Lock lock = TRY(LockOnline());
  return LoadViews();
}

void Bucket::NoteRowsetsCloned(Offset start) {
  const Lock lock(mutex_);
  replica_.rowsets_cloned = start == log_.start();
}

void Bucket::NoteLag(bool lagging) {
  const Lock lock(mutex_);
  if (!lagging) replica_.lag.reset();
  if (lagging && !replica_.lag) replica_.lag = {storage_.clock.Now(), log_.committed()};
}

void Bucket::AssumeCommitted(Offset offset) {
  const Lock lock(mutex_);
  if (offline_ || offset <= log_.committed()) return;
  const Status moved = offset <= log_.end()
                           ? log_.SetCommitted(offset)
                           : Fail(Errc::kDamaged, "its rowsets go further than its log");
  if (!moved) replica_.unfit = moved.error();
}

void Bucket::Condemn(Error damage) {
  const Lock lock(mutex_);
  replica_.unfit = std::move(damage);
}

}  // namespace freshet
