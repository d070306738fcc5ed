#include "table/bucket.h"

namespace freshet {

Status Bucket::CheckOnline() const {
  const MutexLock lock(state_.mutex);
  return state_.CheckOnline();
}

Result<int32_t> Bucket::CheckServing(int32_t min_in_sync) const {
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckServing());
  const Replica& replica = state_.replica;
  const int32_t needed = replica.InSyncNeeded(min_in_sync);
  if (replica.in_sync >= needed) return replica.epoch;
  return Fail(
      Errc::kTooFewReplicas,
      "bucket {} of table {} has {} in-sync replicas, and a write needs {}, which is {}",
      id().index, table()->info->path, replica.in_sync, needed,
      needed == replica.majority ? "a majority" : "log.replica.min-in-sync-replicas-number");
}

Bucket::Progress Bucket::progress() const {
  const MutexLock lock(state_.mutex);
  const Replica& replica = state_.replica;
  return {state_.log.start(),   state_.log.committed(),
          state_.log.end(),     replica.role == Replica::Role::kLeader,
          replica.lacks_fences, state_.offline || replica.unfit,
          state_.LacksKeys(),   replica.rowsets_cloned,
          replica.lag};
}

Result<OffsetRange> Bucket::Bounds() const {
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckOnline());
  return OffsetRange{state_.log.start(), state_.log.committed()};
}

Offset Bucket::synced() const {
  const MutexLock lock(state_.mutex);
  return state_.log.synced();
}

std::shared_ptr<std::atomic<Offset>> Bucket::Pin() {
  const MutexLock lock(state_.mutex);
  std::erase_if(state_.pins, [](const auto& old) { return old.expired(); });
  auto pin = std::make_shared<std::atomic<Offset>>(state_.log.start());
  state_.pins.push_back(pin);
  return pin;
}

bool Bucket::pinned() const {
  const MutexLock lock(state_.mutex);
  return std::ranges::any_of(state_.pins, [](const auto& pin) { return !pin.expired(); });
}

Result<LogReader> Bucket::OpenReader(Offset offset, Annotations annotations) {
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckOnline());
  return state_.log.OpenReader(offset, annotations);
}

Result<Offset> Bucket::Visit(OffsetRange offsets, Annotations annotations,
                             const BatchVisitor& visit) {
  Offset next = offsets.begin;
  const auto walk = [&]() -> Status {
    while (next < offsets.end) {
      LogReader reader = TRY(OpenReader(next, annotations));
      const Offset opened_at = next;
      while (next < offsets.end && TRY(reader.Next())) {
        next = reader.header().end();
        if (!TRY(visit(reader))) return {};
      }
      if (next == opened_at) return Fail(Errc::kDamaged, "the log has no batch at offset {}", next);
    }
    return {};
  };
  Status walked = walk();
  // The files of a bucket that is online are removed only once they have left its log.
  if (!walked && walked.error().code == Errc::kFileMissing && CheckOnline())
    walked.error().code = Errc::kDamaged;
  if (!walked && walked.error().code == Errc::kDamaged) suspect = true;
  return walked.transform([&] { return next; });
}

Result<OffsetSet> Bucket::Superseded(OffsetRange offsets) {
  OffsetSet superseded;
  TRY(Visit(offsets, Annotations::kRead, [&](LoggedBatch& batch) {
    for (const Offset offset : batch.annotation().superseded) superseded.Add(offset);
    return true;
  }));
  return superseded;
}

Result<LogSlice> Bucket::Read(Offset offset, uint64_t max_bytes) {
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckOnline());
  return state_.log.Read(offset, max_bytes);
}

Result<Offset> Bucket::FindTime(Timestamp time) {
  if (const Timestamp now = state_.storage.clock.Now(); time > now) {
    return Fail(Errc::kInvalidTimestamp, "timestamp {} is after the server's time, {}",
                time.time_since_epoch().count(), now.time_since_epoch().count());
  }
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckOnline());
  return state_.log.FindTime(time);
}

void Bucket::Watch(Offset seen, std::weak_ptr<Watcher> watcher) {
  Wakeups wakeups;
  const MutexLock lock(state_.mutex);
  auto& watchers = state_.watchers;
  if (watchers.size() == watchers.capacity())
    std::erase_if(watchers, [](const auto& old) { return old.expired(); });
  watchers.push_back(std::move(watcher));
  if (state_.offline || state_.log.committed() > seen) wakeups.watchers.swap(watchers);
}

Status Bucket::Lookup(std::span<const std::string_view> keys, const ValueVisitor& visit) {
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckServingKeys());
  KeyIndex& rows = *state_.keys.rows;
  while (!keys.empty()) {
    const size_t ready = TRY(rows.Load(keys.first(std::min(keys.size(), KeyIndex::kLoadSize))));
    for (const std::string_view key : keys.first(ready)) {
      const KeyEntry* entry = rows.Committed(key);
      TRY(visit(entry ? entry->value() : ""));
    }
    keys = keys.subspan(ready);
  }
  return {};
}

Status Bucket::LookupPrefix(std::string_view prefix, const ValueVisitor& visit) {
  Status status;
  TRY(Scan(prefix, [&](std::string_view /*key*/, std::string_view value) {
    status = visit(value);
    return status.has_value();
  }));
  return status;
}

Status Bucket::Scan(std::string_view prefix, const KeyStore::Visitor& visit) {
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckServingKeys());
  return state_.keys.rows->Scan(prefix, visit);
}

Result<std::unique_ptr<RowCursor>> Bucket::Capture() {
  const MutexLock lock(state_.mutex);
  TRY(keyed() ? state_.CheckOnline() : state_.CheckServingKeys());
  return state_.keys.rows->Capture();
}

Result<int64_t> Bucket::UnstoredBytes() const {
  const MutexLock lock(state_.mutex);
  TRY(keyed() ? state_.CheckOnline() : state_.CheckServingKeys());
  return state_.keys.rows->unstored_bytes();
}

Result<int64_t> Bucket::CountRows() const {
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckOnline());
  return keyed() ? state_.keys.rows->row_count() : state_.log.committed() - state_.log.start();
}

}  // namespace freshet
