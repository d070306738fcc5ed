#include "table/bucket_state.h"

#include "table/internal_buckets.h"

namespace freshet {
namespace {

// How many times longer a byte of a changelog takes to replay than a byte of a plain log.
constexpr uint64_t kChangelogReplayCost = 4;
constexpr uint64_t kReplayStepBytes = 1 << 20;

}  // namespace

using Role = Replica::Role;

Wakeups::~Wakeups() {
  for (const std::weak_ptr<Watcher>& watcher : watchers) {
    if (const auto wake = watcher.lock()) (*wake)();
  }
  for (auto& [waiter, outcome] : waiters) waiter.done(outcome);
}

BucketState::BucketState(Storage& storage, std::shared_ptr<CurrentTable> table, BucketId id)
    : storage(storage),
      current_table(std::move(table)),
      id(id),
      keyed(current_table->Get()->info->keyed()),
      log(storage.files, id.storage(), storage.settings.segment_bytes),
      replica(storage.replicated ? Replica() : Replica::Sole()) {
  const MutexLock lock(mutex);
  if (keyed) MakeKeys(std::nullopt, std::nullopt);
}

void BucketState::MakeKeys(std::optional<KeyStore::State> rows,
                           std::optional<KeyStore::State> tombstones) {
  keys.rows = std::make_unique<KeyIndex>(*storage.keys, storage.rows, id.storage(), rows);
  if (table()->info->options.sequence_column.empty()) return;
  keys.tombstones = std::make_unique<KeyIndex>(*storage.keys, storage.rows,
                                               TombstonesOf(id.storage()), tombstones);
}

Status BucketState::LoadKeys() {
  if (!keyed) return {};
  const auto rows = TRY(storage.keys->StateOf(id.storage()));
  MakeKeys(rows, TRY(storage.keys->StateOf(TombstonesOf(id.storage()))));
  return {};
}

std::unexpected<Error> BucketState::NotLeader() const {
  return Fail(Errc::kNotLeader, "server {} does not lead bucket {} of table {}",
              storage.settings.server_id, id.index, table()->info->path);
}

Status BucketState::CheckOnline() const {
  if (offline) return std::unexpected(*offline);
  return {};
}

Status BucketState::CheckServing() const {
  // A leader that is offline hands over if it can.
  if (offline && replica.role != Role::kFollower && !replica.resigning)
    return std::unexpected(*offline);
  if (offline || !replica.Leads() || replica.resigning) return NotLeader();
  return {};
}

Status BucketState::CheckServingKeys() const {
  if (keyed) return CheckServing();
  return Fail(Errc::kNoPrimaryKey, "table {} has no primary key", table()->info->path);
}

Result<bool> BucketState::ReplayKeys() {
  if (offline || !keyed) return true;
  // A clone brings them.
  if (replica.role != Role::kLeader && LacksKeys()) return true;
  // Markers expire with their log, so they need no snapshot.
  if (IsInternal(id)) keys.rows->Commit(log.start());
  if (keys.rows->committed() == log.committed()) return true;
  if (LacksKeys()) {
    return Fail(Errc::kDamaged,
                "the key store has its rows up to offset {}, its log starts at {}, and no snapshot "
                "fills the gap",
                keys.rows->committed(), log.start());
  }
  const std::shared_ptr<const Table> current = table();
  TRY(log.Replay(
      keys.rows->committed(), kReplayStepBytes,
      [&](const BatchHeader& header, std::string_view batch, const Annotation& note)
          REQUIRES(mutex) { return ReplayChangelog(*current, header, batch, note, keys); }));
  return false;
}

void BucketState::TruncateKeys(Offset offset) {
  keys.ForEach([&](KeyIndex& index) { index.Truncate(offset); });
}

void BucketState::Count(int64_t rows, uint64_t bytes) {
  if (!IsInternal(id)) storage.counters.rows += rows;
  storage.counters.uncheckpointed_bytes += bytes * (keyed ? kChangelogReplayCost : 1);
}

void BucketState::Advance(Wakeups& wakeups, std::optional<LogMark> durable) {
  const Offset before = log.committed();
  const Offset goal =
      std::min(replica.replicated,
               storage.settings.durability == Durability::kOs ? log.end() : log.synced());
  if (goal > before && !offline) {
    if (durable && durable->point.offset <= goal) log.Commit(*durable);
    if (const Status moved = log.committed() < goal ? log.SetCommitted(goal) : Status(); !moved)
      replica.unfit = moved.error();
  }
  const Offset committed = log.committed();
  if (replica.role == Role::kLeader) {
    if (committed > before) keys.ForEach([&](KeyIndex& index) { index.Commit(committed); });
  } else if (replica.role == Role::kElected && committed == log.end() &&
             replica.replicated != Replica::kUncompared && !replica.cutting &&
             (!keyed || keys.rows->committed() == committed)) {
    replica.role = Role::kLeader;
  }

  const bool leads = replica.Leads() && !offline;
  for (auto& all = replica.waiters; !all.empty() && (!leads || all.front().end <= committed);
       all.pop_front()) {
    const int32_t needed = replica.InSyncNeeded(all.front().min_in_sync);
    Status outcome = leads ? Status() : NotLeader();
    if (leads && replica.in_sync < needed)
      outcome =
          Fail(Errc::kTooFewReplicasAfterWrite,
               "the write reached {} of the {} replicas that it needs", replica.in_sync, needed);
    wakeups.waiters.emplace_back(std::move(all.front()), std::move(outcome));
  }
  if (committed > before || !leads) wakeups.watchers.append_range(std::exchange(watchers, {}));
}

}  // namespace freshet
