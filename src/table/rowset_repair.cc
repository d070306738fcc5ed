// How the rowset builder replaces damaged rowsets. A replacement always has a new id, because
// queries and backups may still have the old files open.

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/background.h"
#include "table/rowset_builder.h"
#include "table/rowset_source.h"

namespace freshet {
namespace {

// The pause after a repair has failed, as each attempt reads the rowset again.
constexpr Millis kRepairPause{3000};

// Treats damage in a source of rows as the lack of that source.
Result<bool> UnlessDamaged(Result<bool> repaired) {
  if (!repaired && repaired.error().code == Errc::kDamaged) return false;
  return repaired;
}

std::string AdviceWithoutSource(const Storage& storage) {
  return fmt::format(
      "nothing else on this server has its rows, so {}put the file back from a backup, or drop its "
      "table or partition",
      storage.replicated ? "it is copied from another replica; if none is in sync, " : "");
}

}  // namespace

Status RowsetBuilder::Repair(Bucket& bucket, const std::stop_token& stop) {
  const MutexLock lock(working_);
  TRY(Expire(bucket));
  return RepairDamaged(bucket, stop);
}

void RowsetBuilder::RepairIfDue(Bucket& bucket, const std::stop_token& stop) {
  const StorageId id = bucket.id().storage();
  if (const auto failed = failed_repairs_.find(id); failed != failed_repairs_.end()) {
    if (std::chrono::abs(storage_.clock.Now() - failed->second) < kRepairPause) return;
    failed_repairs_.erase(failed);
  }
  if (RepairDamaged(bucket, stop)) return;
  failed_repairs_[id] = storage_.clock.Now();
  // In a cluster, the scrubber then has the replica copied from another.
  bucket.suspect = true;
}

Status RowsetBuilder::RepairDamaged(Bucket& bucket, const std::stop_token& stop) {
  const StorageId id = bucket.id().storage();
  Status all;
  for (const auto& [damaged, error] : store_.disk().Damaged()) {
    // An earlier repair may have replaced it.
    const auto graph = store_.Of(id);
    const auto found = std::ranges::find_if(
        graph->all(), [&](const auto& rowset) { return rowset->meta.id == damaged; });
    if (found == graph->all().end()) continue;
    if (const Status repaired = RepairOne(bucket, **found, stop); all) all = repaired;
  }
  return all;
}

Status RowsetBuilder::RepairOne(Bucket& bucket, const Rowset& rowset, const std::stop_token& stop) {
  const std::string& id = rowset.meta.id;
  const std::string name = fmt::format("rowset {} of bucket {} of table {}", id, bucket.id().index,
                                       bucket.table()->info->path);
  const auto mark = [&](bool damaged) {
    Rowset changed = rowset;
    changed.meta.damaged = damaged;
    return damaged == rowset.meta.damaged ? Status()
                                          : store_.Change(rowset.meta.bucket, {changed}, {});
  };
  // The file may have been put back, or the disk may have failed only once.
  const Status verified = rowset.Verify();
  if (!verified && verified.error().code != Errc::kDamaged) return verified;
  const auto repair = [&] REQUIRES(working_) -> Result<bool> {
    if (!verified && TRY(ReplaceDamaged(bucket, rowset, stop))) return true;
    // This succeeds if nothing but a checksum file was damaged.
    if (!verified &&
        !TRY(UnlessDamaged(rowset.AddChecksums(storage_.disk).transform([] { return true; }))))
      return false;
    TRY(mark(false));
    return true;
  };
  const Result<bool> repaired = repair();
  if (repaired.value_or(false)) {
    store_.disk().ForgetDamage(id);
    const std::string_view cause =
        verified ? "its files are sound again" : verified.error().message.c_str();
    spdlog::warn("{} is repaired: {}", name, cause.substr(0, cause.find("; ")));
    return {};
  }
  Error error = store_.disk().Advise(
      id, repaired ? AdviceWithoutSource(storage_)
                   : "its repair failed and will be tried again: " + repaired.error().message);
  if (!repaired) error.code = repaired.error().code;
  if (!rowset.meta.damaged) spdlog::error("{} is not repaired: {}", name, error.message);
  TRY(mark(true));
  return std::unexpected(std::move(error));
}

Result<bool> RowsetBuilder::ReplaceDamaged(Bucket& bucket, const Rowset& rowset,
                                           const std::stop_token& stop) {
  if (TRY(UnlessDamaged(RebuildFromItself(bucket, rowset)))) return true;
  if (rowset.meta.stale_since) {
    // The past is then read from the log, as far as that reaches.
    TRY(store_.Change(rowset.meta.bucket, {}, {rowset}));
    return true;
  }
  if (TRY(UnlessDamaged(RebuildFromInputs(bucket, rowset, stop)))) return true;
  if (!bucket.keyed()) return false;
  const Result<bool> built = BuildFromKeys(bucket);
  if (built == false) return Fail(Errc::kBusy, "the bucket's newest rows are not synced yet");
  return UnlessDamaged(built);
}

Result<bool> RowsetBuilder::RebuildFromItself(Bucket& bucket, const Rowset& rowset) {
  TRY(rowset.VerifyRows());
  TRY(storage_.gate.Admit(rowset.meta.bytes));
  Rowset copy = TRY(store_.New(rowset.meta.bucket));
  TRY(WriteFromRowset(*bucket.table(), rowset, rowset.meta.version.begin,
                      storage_.budget.rowset_buffer(), copy));
  copy.meta.stale_since = rowset.meta.stale_since;
  TRY(store_.Change(rowset.meta.bucket, {copy}, {rowset}));
  return true;
}

Result<bool> RowsetBuilder::RebuildFromInputs(Bucket& bucket, const Rowset& rowset,
                                              const std::stop_token& stop) {
  const StorageId id = rowset.meta.bucket;
  const auto graph = store_.Of(id);
  const auto pin = bucket.Pin();
  const OffsetRange log = TRY(WholeBounds(bucket, *graph));
  const OffsetRange version = rowset.meta.version;
  OffsetRange lacking{std::max(version.begin, FirstKept(bucket, *graph, log.begin)), version.end};

  std::vector<Rowset> put;
  for (Rowset& input : graph->With({}, {rowset}).Path(lacking)) {
    if (!input.VerifyRows()) break;
    input.meta.stale_since.reset();
    lacking.begin = put.emplace_back(std::move(input)).meta.version.end;
  }
  if (lacking.begin < std::min(lacking.end, log.begin)) return false;

  // The log is cut at other offsets than before, and stale rowsets must not straddle those.
  std::vector<Rowset> removed{rowset};
  for (const auto& other : graph->all()) {
    const Offset end = other->meta.version.end;
    if (other->meta.stale_since && lacking.begin < end && end <= version.end)
      removed.push_back(*other);
  }
  for (; lacking.begin < lacking.end; lacking.begin = put.back().meta.version.end) {
    TRY(CheckNotStopped(stop, "repair"));
    TRY(storage_.gate.Admit(0));
    Rowset& part = put.emplace_back(TRY(store_.New(id)));
    TRY(WriteFromLog(bucket, lacking, storage_.budget.rowset_buffer(), part));
  }
  TRY(store_.Change(id, put, removed));
  return true;
}

}  // namespace freshet
