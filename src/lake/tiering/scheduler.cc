#include "lake/tiering/scheduler.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "base/random.h"
#include "lake/guarded.h"
#include "lake/store/store.h"
#include "lake/tiering/change_feed.h"
#include "lake/tiering/restored_tables.h"
#include "lake/tiering/unlisted_partitions.h"

namespace freshet {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr Millis kPoll = 50ms;
// The server's own worker leaves a job this long to a remote one that has just asked.
constexpr Millis kOfferTime = 250ms;
constexpr Millis kRemoteMemory = 1s;
constexpr Millis kFirstRetry = 250ms;
constexpr Millis kLastRetry = 30s;
// A conflict is how a race ends, and no fault unless it stays.
constexpr int kQuietConflicts = 3;
constexpr uint64_t kJobFixedBytes = 24 << 20;

// Where each bucket's log ends.
Result<Progress> EndsOf(Tables& tables, const TableInfo& table) {
  Progress ends;
  for (const auto& [bucket, partition] : TRY(tables.BucketsOf(table))) {
    if (const auto log = bucket->Bounds(); log && log->end > Offset{})
      ends.Set(bucket->id().storage(), log->end);
  }
  return ends;
}

// Of the partitions that still exist.
int64_t LagOf(const Catalog& catalog, const TableInfo& table, const Progress& ends,
              const Progress& tiered) {
  int64_t lag = 0;
  for (const auto& [owner, buckets] : ends.ends) {
    if (table.partitioned() && !catalog.GetPartition(PartitionId{owner})) continue;
    for (const auto& [bucket, end] : std::views::enumerate(buckets))
      lag += std::max<int64_t>(end - tiered.Of({owner, static_cast<int32_t>(bucket)}), 0);
  }
  return lag;
}

// Whether the lake lacks a column, or may have the rows of a dropped partition.
bool IsOutdated(const Catalog& catalog, const TableInfo& table, const Progress& tiered) {
  const std::optional<PartitionId> drop = catalog.LastDrop(table.id);
  return (drop && !tiered.HasDone(*drop)) ||
         (!tiered.ends.empty() && tiered.schema != table.schema_id());
}

Status CheckCrashes(const Storage& storage, const TableInfo& table) {
  return storage.crashes->Check(TieringJob(table.id), "ALTER TABLE ... TIER NOW");
}

bool IsNewer(const TableInfo& table, const TableInfo& other) {
  return table.schema_id() > other.schema_id() || table.modified > other.modified;
}

}  // namespace

Scheduler::State& Scheduler::StateOf(const TableInfo& table) {
  const auto [found, added] = states_.try_emplace(table.id);
  if (added) {
    const TieringRecord record = records_.Of(table);
    const Timestamp last = record.progress.owner.empty() ? table.modified : record.time;
    found->second[JobKind::kRound].last_start =
        steady_clock::now() - std::max(storage_.clock.Now() - last, Millis(0));
    // The lake table may need mending, though no row is written.
    found->second[JobKind::kUpkeep].wanted = !record.progress.owner.empty();
    // An error from before this node had the table stands until a round has succeeded.
    found->second.monitor = supervisor_.statuses().MonitorOf(TieringJob(table.id));
    Duty& round = found->second[JobKind::kRound];
    round.last_error = found->second.monitor->Get().error;
    round.wanted = round.last_error.has_value();
  }
  for (Duty& duty : found->second.duties) {
    if (!duty.last_error || !duty.last_failure ||
        duty.last_failure->error.code != Errc::kConflict ||
        !IsNewer(table, *duty.last_failure->table))
      continue;
    duty.last_error.reset();
    duty.failures_in_a_row = 0;
    duty.not_before = {};
    PublishError(found->second);
  }
  return found->second;
}

void Scheduler::PublishError(State& state) {
  if (const std::optional<BackgroundError> error = state.last_error()) {
    state.monitor->NoteError(*error);
  } else {
    state.monitor->ClearError();
  }
}

// A row that just misses one round must be in the lake when the next has ended.
Scheduler::Time Scheduler::NextRound(const TableInfo& table, const State& state) {
  const Millis freshness = std::min<Millis>(table.options.tiering.freshness, std::chrono::years(1));
  const Duty& duty = state.duties[std::to_underlying(JobKind::kRound)];
  if (duty.wanted) return duty.not_before;
  return std::max(
      duty.not_before,
      duty.last_start + std::max(freshness / 2, freshness * 9 / 10 - 2 * state.round_time));
}

bool Scheduler::IsDue(const TableInfo& table, JobKind kind, Time now) {
  State& state = StateOf(table);
  Duty& duty = state[kind];
  if (!CheckCrashes(storage_, table)) return false;
  // The statement is giving the lake table its new columns, and a job would only race with it.
  if (catalog_.IsBeingAltered(table.id)) return false;
  if (duty.lease && duty.lease->deadline.value_or(now) < now) {
    spdlog::warn("a worker has stopped answering, so table {} goes to another", table.path);
    duty.lease.reset();
    duty.wanted = true;
  }
  // Other engines see a dropped partition until a round removes it.
  if (kind == JobKind::kRound && !duty.lease && catalog_.LastDrop(table.id)) duty.wanted = true;
  if (duty.lease || now < (kind == JobKind::kRound ? NextRound(table, state) : duty.not_before))
    return false;
  if (kind == JobKind::kRound && !buckets_.IsLed(table.id)) return false;
  if (duty.wanted) return true;
  if (kind == JobKind::kUpkeep)
    return now >= duty.last_start + storage_.settings.lake_retention / 2 &&
           !records_.Of(table).progress.owner.empty();
  const TieringRecord record = records_.Of(table);
  // If that fails, a round reports why.
  if (const Result<Progress> ends = EndsOf(buckets_, table);
      !ends || LagOf(catalog_, table, *ends, record.progress) > 0 ||
      IsOutdated(catalog_, table, record.progress))
    return true;
  duty.not_before = now + std::min<Millis>(table.options.tiering.freshness / 10, 1s);
  return false;
}

std::shared_ptr<Scheduler::Lease> Scheduler::Choose(const Claim& claim) {
  const Time now = steady_clock::now();
  std::erase_if(states_, [&](const auto& state) { return !catalog_.GetTable(state.first); });
  std::shared_ptr<const TableInfo> chosen;
  for (const auto& table : catalog_.AllTables()) {
    const TieringOptions& options = table->options.tiering;
    if (!options.enabled || !std::ranges::contains(claim.formats, options.format) ||
        !supervisor_.Owns(TieringJob(table->id)) || !IsDue(*table, claim.kind, now))
      continue;
    Duty& duty = StateOf(*table)[claim.kind];
    if (!claim.remote && now < remote_seen_[options.format] + kRemoteMemory) {
      if (!duty.offered) duty.offered = now;
      if (now < *duty.offered + kOfferTime) continue;
    }
    if (!chosen || duty.last_start < StateOf(*chosen)[claim.kind].last_start) chosen = table;
  }
  if (!chosen) return nullptr;

  Duty& duty = StateOf(*chosen)[claim.kind];
  duty.lease =
      std::make_shared<Lease>(Job{NewUuid(), claim.kind, chosen, records_.Of(*chosen).progress,
                                  storage_.settings.tiering_lease, storage_.settings.lake_retention,
                                  storage_.budget.rowset_buffer()},
                              now);
  if (claim.remote) duty.lease->deadline = now + storage_.settings.tiering_lease;
  duty.last_start = now;
  duty.wanted = false;
  duty.offered.reset();
  return duty.lease;
}

Result<std::optional<Job>> Scheduler::Take(const Claim& claim) {
  if (claim.kind == JobKind::kUpkeep) {
    supervisor_.statuses().Forget(kTieringJobs, [this](const std::string& job) {
      return !catalog_.GetTable(TableId{std::stoll(job.substr(kTieringJobs.size()))});
    });
    // Whatever stops it also stops the next round's record, which reports it.
    std::ignore = records_.ForgetDropped();
  }
  MutexLock lock(mutex_);
  if (claim.remote) {
    for (const std::string_view format : kLakeFormats) {
      if (std::ranges::contains(claim.formats, format))
        remote_seen_[std::string(format)] = steady_clock::now();
    }
  }
  const std::shared_ptr<Lease> lease = Choose(claim);
  if (!lease && !claim.remote) changed_.wait_for(lock, kPoll);
  if (!lease) return std::nullopt;
  lock.Unlock();
  if (!claim.remote)
    lease->borrowed = supervisor_.memory().Take(kJobFixedBytes + 3 * lease->job.buffer_bytes);
  return lease->job;
}

Result<std::shared_ptr<Scheduler::Lease>> Scheduler::Find(const std::string& job) {
  for (const auto& [id, state] : states_) {
    for (const Duty& duty : state.duties) {
      if (!duty.lease || duty.lease->job.id != job) continue;
      if (duty.lease->deadline) duty.lease->deadline = steady_clock::now() + duty.lease->job.lease;
      return duty.lease;
    }
  }
  return Fail(Errc::kCancelled, "the job has been taken from this worker");
}

Result<std::vector<std::string>> Scheduler::Renew(const std::string& job) {
  const MutexLock lock(mutex_);
  const auto was = TRY(Find(job))->job.table;
  const auto table = catalog_.GetTable(was->id);
  if (!table || !(*table)->options.tiering.enabled ||
      (*table)->options.tiering.id != was->options.tiering.id)
    return Fail(Errc::kCancelled, "table {} is no longer tiered", was->path);
  if (!supervisor_.Owns(TieringJob(was->id)))
    return Fail(Errc::kCancelled, "another node tiers table {} now", was->path);
  std::vector<std::string> jobs;
  for (const Duty& duty : states_.at(was->id).duties) {
    if (duty.lease) jobs.push_back(duty.lease->job.id);
  }
  return jobs;
}

Status Scheduler::Record(const Job& job, const Outcome& outcome) {
  TRY(ListUnlistedPartitions(catalog_, records_, tables_, job.table));
  const TieringRecord before = records_.Of(*job.table);
  const bool same = outcome.progress == before.progress;
  if (job.kind == JobKind::kUpkeep && !same) {
    // Unless a round has just moved it, the lake is not as it was left.
    const MutexLock lock(mutex_);
    if (before.progress == job.recorded && !StateOf(*job.table)[JobKind::kRound].lease)
      StateOf(*job.table)[JobKind::kRound].wanted = true;
    return {};
  }
  if (!outcome.progress || outcome.progress->owner != job.table->options.tiering.id) return {};
  const auto check_owned = [&]() -> Status {
    if (supervisor_.Owns(TieringJob(job.table->id))) return {};
    return Fail(Errc::kCancelled, "another node tiers the table now");
  };
  if (!same || outcome.version > before.version)
    TRY(records_.Set(*job.table,
                     {*outcome.progress, outcome.version, outcome.snapshot,
                      same ? before.time : storage_.clock.Now()},
                     check_owned));
  if (!catalog_.LastDrop(job.table->id)) return {};
  return catalog_.ForgetDrops(job.table->id, outcome.progress->newest());
}

void Scheduler::NoteFailure(const Lease& lease, const Error& error) {
  const TableInfo& table = *lease.job.table;
  State& state = StateOf(table);
  Duty& duty = state[lease.job.kind];
  const int earlier = duty.failures_in_a_row++;
  duty.wanted = true;
  const bool race = error.code == Errc::kConflict || error.code == Errc::kCancelled;
  if (race && earlier < kQuietConflicts) {
    duty.not_before = steady_clock::now() + kPoll * earlier * earlier;
    return;
  }
  const Millis longest = lease.job.kind == JobKind::kRound
                             ? std::clamp<Millis>(table.options.tiering.freshness, 2s, kLastRetry)
                             : kLastRetry;
  duty.not_before =
      steady_clock::now() + job::Backoff(duty.failures_in_a_row, kFirstRetry, longest);
  duty.last_failure = {error, lease.started, lease.job.table};
  ++state.failures;
  if (!duty.last_error || duty.last_error->message != error.message)
    spdlog::warn("tiering table {} failed and will be tried again: {}", table.path, error.message);
  duty.last_error = {error.message, storage_.clock.Now()};
  PublishError(state);
}

Status Scheduler::Finish(const std::string& job, const Result<Outcome>& outcome) {
  const MutexLock recording(recording_);
  MutexLock lock(mutex_);
  const std::shared_ptr<Lease> lease = TRY(Find(job));
  // No other job may start from the record before this one's.
  lease->deadline.reset();
  lock.Unlock();
  const Status status =
      outcome.and_then([&](const Outcome& left) { return Record(lease->job, left); });
  lock.Relock();
  changed_.notify_all();
  if (!catalog_.GetTable(lease->job.table->id)) return {};
  State& state = StateOf(*lease->job.table);
  Duty& duty = state[lease->job.kind];
  duty.lease.reset();
  if (!status) {
    NoteFailure(*lease, status.error());
    return {};
  }
  duty.failures_in_a_row = 0;
  duty.last_error.reset();
  PublishError(state);
  if (lease->job.kind == JobKind::kRound) {
    state.round_time = std::chrono::ceil<Millis>(steady_clock::now() - lease->started);
    ++state.rounds;
  }
  if (lease->job.kind == JobKind::kRound || outcome->more) state[JobKind::kUpkeep].wanted = true;
  return {};
}

template <typename Read>
auto Scheduler::WithFeed(const std::string& job, const Read& read)
    -> decltype(read(std::declval<ChangeFeed&>())) {
  MutexLock lock(mutex_);
  const std::shared_ptr<Lease> lease = TRY(Find(job));
  lock.Unlock();
  const MutexLock reading(lease->reading);
  if (!lease->feed) lease->feed = make_feed_(lease->job);
  ChangeFeed& feed = *lease->feed;
  auto result = Guarded([&] { return read(feed); });
  if (!result && result.error().code == Errc::kPartitionMissing)
    result.error().code = Errc::kConflict;
  return result;
}

Result<RoundPlan> Scheduler::Begin(const std::string& job, const Progress& held,
                                   bool every_change) {
  MutexLock lock(mutex_);
  const std::shared_ptr<Lease> lease = TRY(Find(job));
  lock.Unlock();
  TRY(CheckRestoredLake(*storage_.shared, lease->job, held));
  TRY(ListUnlistedPartitions(catalog_, records_, tables_, lease->job.table));
  return WithFeed(job, [&](ChangeFeed& feed) { return feed.Begin(held, every_change); });
}

Result<OffsetSet> Scheduler::Open(const std::string& job, size_t piece) {
  return WithFeed(job, [&](ChangeFeed& feed) { return feed.Open(piece); });
}

Result<Batch> Scheduler::Next(const std::string& job, size_t piece) {
  return WithFeed(job, [&](ChangeFeed& feed) { return feed.Next(piece); });
}

Status Scheduler::TierNow(const TableInfo& table, const std::stop_token& stop) {
  TRY(storage_.crashes->Forget(TieringJob(table.id)));
  const Progress goal = TRY(EndsOf(buckets_, table));
  const Time asked = steady_clock::now();
  MutexLock lock(mutex_);
  for (bool first = true; !stop.stop_requested(); first = false) {
    const auto current = TRY(catalog_.GetTable(table.id));
    if (!current->options.tiering.enabled)
      return Fail(Errc::kInvalidAlteration, "table {} does not have '{}' = 'true'", table.path,
                  kTieringProperty);
    const TieringRecord record = records_.Of(*current);
    if (LagOf(catalog_, table, goal, record.progress) == 0 &&
        !IsOutdated(catalog_, *current, record.progress))
      return {};
    if (!supervisor_.Owns(TieringJob(table.id)))
      return Fail(Errc::kNotLeader, "another node tiers table {} now", table.path);
    Duty& duty = StateOf(*current)[JobKind::kRound];
    if (duty.last_failure && duty.last_failure->started >= asked)
      return std::unexpected(duty.last_failure->error);
    if (!duty.lease && (first || !duty.wanted)) {
      duty.wanted = true;
      duty.not_before = {};
      changed_.notify_all();
    }
    changed_.wait_for(lock, kPoll);
  }
  return Fail(Errc::kCancelled, "the statement was cancelled");
}

std::vector<Scheduler::TableStatus> Scheduler::Statuses() {
  std::vector<TableStatus> statuses;
  for (const auto& table : catalog_.AllTables()) {
    if (!table->options.tiering.enabled || !supervisor_.Owns(TieringJob(table->id))) continue;
    TableStatus& status = statuses.emplace_back(table, records_.Of(*table));
    const bool led = buckets_.IsLed(table->id);
    if (led)
      status.lag =
          LagOf(catalog_, *table, EndsOf(buckets_, *table).value_or({}), status.record.progress);
    const MutexLock lock(mutex_);
    State& state = StateOf(*table);
    status.running = state[JobKind::kRound].lease != nullptr;
    status.rounds = state.rounds;
    status.failures = state.failures;
    status.last_error = state.last_error();
    if (const Status runs = CheckCrashes(storage_, *table); !runs)
      status.last_error = {runs.error().message, storage_.clock.Now()};
    if (!led) status.last_error = {"a bucket has no leader", storage_.clock.Now()};
    if (status.lag > 0 && !status.running)
      status.next_round =
          storage_.clock.Now() +
          std::max(std::chrono::ceil<Millis>(NextRound(*table, state) - steady_clock::now()),
                   Millis(0));
  }
  return statuses;
}

}  // namespace freshet
