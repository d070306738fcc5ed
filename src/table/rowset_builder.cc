#include "table/rowset_builder.h"

#include <algorithm>
#include <ranges>

#include "base/background.h"
#include "rowset/merge.h"
#include "table/rowset_source.h"

namespace freshet {
namespace {

// A tail of this many offsets does not wait for rowset.interval.
constexpr int64_t kEagerRows = 500'000;

constexpr auto kCrashRemedy = "ADMIN COMPACT TABLE";

std::string RowsetsJob(TableId table) { return fmt::format("rowsets/{}", table); }
std::string RollupJob(int64_t rollup) { return fmt::format("rollup/{}", rollup); }

bool KeepsRows(const TableInfo& table) {
  if (table.hidden()) return false;
  return table.keyed() || (table.options.keep_rows && !table.options.tiering.enabled);
}

// Whether a replica that fell behind then may yet need a stale rowset: one at about where it
// stopped, or one that spares it those.
bool ServesLag(const RowsetMeta& stale, const VersionGraph& graph, const Replica::Lag& lag) {
  // Its own rowsets end a little before its log does.
  constexpr std::chrono::minutes kUncovered(10);
  if (stale.newest < lag.since - kUncovered || stale.version.begin == graph.span().begin)
    return false;
  return std::ranges::none_of(graph.all(), [&](const auto& other) {
    const OffsetRange outer = other->meta.version;
    return outer != stale.version && lag.committed < outer.begin &&
           outer.begin <= stale.version.begin && stale.version.end <= outer.end;
  });
}

}  // namespace

Result<OffsetRange> WholeBounds(Bucket& bucket, const VersionGraph& graph) {
  const OffsetRange log = TRY(bucket.Bounds());
  // A follower's log can start anew at any moment, and the rows before it have then not expired.
  if (NeedsClone(bucket, graph)) return Fail(Errc::kBusy, "the bucket is being cloned");
  return log;
}

bool NeedsClone(const Bucket& bucket, const VersionGraph& rowsets) {
  const Bucket::Progress log = bucket.progress();
  if (bucket.keyed()) return log.lacks_keys;
  return bucket.table()->info->options.keep_rows && !log.leading && !log.rowsets_cloned &&
         std::max(rowsets.span().end, bucket.tiered()) < log.start;
}

Offset FirstKept(const Bucket& bucket, const VersionGraph& rowsets, Offset log_start) {
  if (bucket.keyed()) return {};
  const std::shared_ptr<const TableInfo> table = bucket.table()->info;
  if (!table->options.keep_rows || rowsets.span().end < log_start) return log_start;
  const Offset in_lake = table->options.tiering.id.empty() ? Offset{} : bucket.tiered();
  return std::min(std::max(rowsets.span().begin, in_lake), log_start);
}

Offset RowsetBuilder::Needed(Bucket& bucket) const {
  const auto table = bucket.table()->info;
  constexpr Offset kNothing{INT64_MAX};
  if (!KeepsRows(*table) || (table->keyed() && !storage_.settings.build_rowsets)) return kNothing;
  const auto graph = store_.Of(bucket.id().storage());
  const Result<Offset> oldest = bucket.FindTime(storage_.clock.Now() - table->options.history);
  const std::vector<Rowset> path = graph->Path({graph->span().begin, oldest.value_or(Offset{})});
  return path.empty() ? graph->span().begin : path.back().meta.version.end;
}

Result<bool> RowsetBuilder::Run(CompanionMaker* maker, const std::stop_token& stop) {
  Result<bool> worked = false;
  int64_t lag = 0;
  for (const std::shared_ptr<Bucket>& bucket : buckets_.All()) {
    if (stop.stop_requested()) return false;
    const Result<OffsetRange> log = bucket->Bounds();
    if (!log || IsInternal(bucket->id()) || bucket->table()->info->hidden()) continue;
    const std::string job = RowsetsJob(bucket->id().table);
    if (!storage_.crashes->Check(job, kCrashRemedy)) continue;
    const JobScope scope(job);
    const MutexLock lock(working_);
    const auto step = [&] REQUIRES(working_) -> Result<bool> {
      if (!WholeBounds(*bucket, *store_.Of(bucket->id().storage()))) return false;
      TRY(Expire(*bucket));
      RepairIfDue(*bucket, stop);
      if (!storage_.settings.build_rowsets) return false;
      const bool built = TRY(Build(*bucket, false, maker));
      const bool merged = TRY(Merge(*bucket, Compaction::kIfDue, maker, stop));
      return TRY(Accompany(*bucket, maker)) || built || merged;
    };
    const Result<bool> stepped = step();
    if (!stepped && stepped.error().code == Errc::kDamaged) bucket->suspect = true;
    // The table may have been dropped meanwhile.
    if (worked && (stepped ? *stepped : bucket->CheckOnline() && !stop.stop_requested()))
      worked = stepped;
    lag += std::max<int64_t>(
        log->end - std::max(log->begin, store_.Of(bucket->id().storage())->span().end), 0);
  }
  lag_ = storage_.settings.build_rowsets ? lag : 0;
  const MutexLock lock(working_);
  TRY(store_.Sweep());
  return worked;
}

Status RowsetBuilder::CheckCrashes(const CompanionMaker* maker) {
  if (storage_.crashes->empty()) return {};
  for (const auto& table : storage_.catalog->AllTables()) {
    if (const Status own = storage_.crashes->Check(RowsetsJob(table->id), kCrashRemedy); !own)
      return Fail(own.error().code, "table {}: {}", table->path, own.error().message);
    for (const int64_t rollup : maker ? maker->RollupsOf(table->id) : std::vector<int64_t>()) {
      if (const Status own = storage_.crashes->Check(RollupJob(rollup), "making it anew"); !own)
        return Fail(own.error().code, "a rollup of {}: {}", table->path, own.error().message);
    }
  }
  return {};
}

Status RowsetBuilder::Compact(Bucket& bucket, Compaction wanted, CompanionMaker* maker,
                              const std::stop_token& stop) {
  if (!storage_.settings.build_rowsets)
    return Fail(Errc::kUnsupported, "there are no rowsets, as rowset.enabled is false");
  TRY(storage_.crashes->Forget(RowsetsJob(bucket.id().table)));
  const Offset goal = std::min(TRY(bucket.Bounds()).end, bucket.synced());
  const MutexLock lock(working_);
  TRY(Expire(bucket));
  TRY(RepairDamaged(bucket, stop));
  while (store_.Of(bucket.id().storage())->span().end < goal && TRY(Build(bucket, true, maker))) {
    TRY(CheckNotStopped(stop, "compaction"));
  }
  while (TRY(Merge(bucket, wanted, maker, stop)) || TRY(Accompany(bucket, maker))) {
  }
  TRY(Expire(bucket));
  return store_.Sweep();
}

Status RowsetBuilder::Replace(StorageId bucket, const std::vector<Rowset>& put) {
  std::vector<Rowset> all;
  const auto graph = store_.Of(bucket);
  for (const auto& old : graph->all()) all.push_back(*old);
  return put.empty() && all.empty() ? Status() : store_.Change(bucket, put, all);
}

Status RowsetBuilder::Adopt(Bucket& bucket, const Rowset& rowset, bool replace) {
  const StorageId id = bucket.id().storage();
  const MutexLock lock(working_);
  TRY(bucket.CheckOnline());
  if (replace) return Replace(id, {rowset});
  if (rowset.meta.version.begin == store_.Of(id)->span().end)
    return store_.Change(id, {rowset}, {});
  return Fail(Errc::kBusy, "its own rowsets have changed meanwhile");
}

Status RowsetBuilder::Forget(StorageId bucket) {
  const MutexLock lock(working_);
  return Replace(bucket, {});
}

Status RowsetBuilder::Expire(Bucket& bucket) {
  const auto graph = store_.Of(bucket.id().storage());
  if (graph->all().empty()) return {};
  const auto table = bucket.table()->info;
  const Offset first = FirstKept(bucket, *graph, TRY(WholeBounds(bucket, *graph)).begin);
  const Timestamp oldest = storage_.clock.Now() - table->options.history;
  std::optional<Replica::Lag> lag = bucket.progress().lag;
  if (lag && storage_.clock.Now() - lag->since > storage_.settings.clone_patience) lag.reset();
  std::vector<Rowset> past;
  for (const auto& rowset : graph->all()) {
    if (rowset->meta.version.end <= first ||
        (rowset->meta.stale_since.value_or(Timestamp::max()) <= oldest &&
         !(lag && ServesLag(rowset->meta, *graph, *lag))))
      past.push_back(*rowset);
  }
  if (!past.empty()) TRY(store_.Change(bucket.id().storage(), {}, past));
  return {};
}

Result<bool> RowsetBuilder::Build(Bucket& bucket, bool at_once, CompanionMaker* maker) {
  const StorageId id = bucket.id().storage();
  const auto graph = store_.Of(id);
  const Offset covered = graph->span().end;
  if (covered >= bucket.synced()) return false;
  const auto pin = bucket.Pin();
  const OffsetRange log = TRY(WholeBounds(bucket, *graph));
  const OffsetRange tail{std::max(covered, log.begin), std::min(log.end, bucket.synced())};
  *pin = tail.begin;
  if (bucket.keyed() && covered < log.begin) return BuildFromKeys(bucket);
  if (tail.begin >= tail.end) return false;
  // Expire() comes first, so that the live rowsets never have a gap.
  if (covered < log.begin && !graph->all().empty()) return true;
  if (!at_once && tail.end - tail.begin < kEagerRows &&
      TRY(bucket.FindTime(storage_.clock.Now() - storage_.settings.rowset_interval)) <=
          tail.begin) {
    return false;
  }

  TRY(storage_.gate.Admit(0));
  Rowset rowset = TRY(store_.New(id));
  TRY(WriteFromLog(bucket, tail, storage_.budget.rowset_buffer(), rowset));
  TRY(MakeCompanions(bucket, rowset, maker));
  TRY(store_.Change(id, {rowset}, {}));
  return true;
}

Result<bool> RowsetBuilder::BuildFromKeys(Bucket& bucket) {
  const StorageId id = bucket.id().storage();
  TRY(storage_.gate.Admit(0));
  Rowset rowset = TRY(store_.New(id));
  const auto rows = TRY(capture_(bucket));
  TRY(WholeBounds(bucket, *store_.Of(id)));
  TRY(WriteFromIndex(*bucket.table(), *rows, storage_.budget.rowset_buffer(), rowset));
  if (rows->end() > bucket.synced()) return false;
  TRY(Replace(id, {rowset}));
  return true;
}

Result<bool> RowsetBuilder::Merge(Bucket& bucket, Compaction wanted, CompanionMaker* maker,
                                  const std::stop_token& stop) {
  const StorageId id = bucket.id().storage();
  const auto graph = store_.Of(id);
  if (graph->all().empty()) return false;
  const std::shared_ptr<const Table> table = bucket.table();
  const std::vector<Rowset> live = graph->Live();
  const Offset first = FirstKept(bucket, *graph, TRY(WholeBounds(bucket, *graph)).begin);
  const CompactionPolicy policy{bucket.keyed(), first,
                                storage_.clock.Now() - storage_.settings.base_compaction_interval};
  // A log table's damage can last, and must not keep the later rowsets from being merged.
  const auto damaged = std::ranges::find_last_if(live, [&](const Rowset& rowset) {
    return !bucket.keyed() && store_.disk().IsDamaged(rowset.meta.id);
  });
  const std::span<const Rowset> inputs =
      policy.Pick(std::span(live).last(damaged.empty() ? live.size() : damaged.size() - 1), wanted);
  if (inputs.empty()) return false;

  uint64_t bytes = 0;
  for (const Rowset& input : inputs) bytes += input.meta.bytes;
  TRY(storage_.gate.Admit(bytes));
  Rowset output = TRY(store_.New(id));
  output.meta.version = {inputs.front().meta.version.begin, inputs.back().meta.version.end};
  output.meta.newest = inputs.back().meta.newest;
  const RowShape shape(table->format.columns());
  const std::vector<size_t> key = SortKeyOf(*table->info);
  RowsetWriter writer(output, shape, storage_.budget.rowset_buffer());
  TRY(MergeRowsets(
      inputs, {table->format.columns(), key, inputs.data() == live.data(), first, stop}, writer));
  TRY(MakeCompanions(bucket, output, maker));

  std::vector<Rowset> changed(std::from_range, inputs);
  for (Rowset& input : changed) {
    input.meta.stale_since = storage_.clock.Now();
    output.meta.set_aside.append_range(input.meta.set_aside);
  }
  changed.push_back(std::move(output));
  TRY(store_.Change(id, changed, {}));
  return true;
}

Result<bool> RowsetBuilder::Accompany(Bucket& bucket, CompanionMaker* maker) {
  if (!maker) return false;
  const std::vector<int64_t> rollups = maker->RollupsOf(bucket.id().table);
  const auto graph = store_.Of(bucket.id().storage());
  for (const auto& rowset : graph->all()) {
    if (rowset->meta.stale_since ||
        std::ranges::equal(rollups, rowset->meta.companions | std::views::keys) ||
        store_.disk().IsDamaged(rowset->meta.id))
      continue;
    Rowset changed = *rowset;
    TRY(storage_.gate.Admit(0));
    TRY(MakeCompanions(bucket, changed, maker));
    TRY(store_.Change(bucket.id().storage(), {changed}, {}));
    return true;
  }
  return false;
}

Status RowsetBuilder::MakeCompanions(Bucket& bucket, Rowset& rowset, CompanionMaker* maker) {
  if (!maker) return {};
  std::map<int64_t, int64_t> companions;
  for (const int64_t rollup : maker->RollupsOf(bucket.id().table)) {
    const auto had = rowset.meta.companions.find(rollup);
    if (had == rowset.meta.companions.end() && !storage_.crashes->Check(RollupJob(rollup), "")) {
      companions[rollup] = RowsetMeta::kUnknown;
      continue;
    }
    const JobScope scope(RollupJob(rollup));
    const Result<int64_t> rows = had == rowset.meta.companions.end()
                                     ? maker->Make(bucket.table(), rowset, rollup)
                                     : had->second;
    if (!rows) std::ignore = storage_.disk.Remove(rowset.files->CompanionPath(rollup));
    companions[rollup] =
        !rows && rows.error().code == Errc::kMalformed ? RowsetMeta::kUnknown : TRY(rows);
  }
  rowset.meta.companions = std::move(companions);
  return {};
}

}  // namespace freshet
