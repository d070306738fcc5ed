#include "table/bucket.h"

#include <boost/container/small_vector.hpp>

#include "format/batch_records.h"

namespace freshet {
namespace {

// How many times longer a byte of a changelog takes to replay than a byte of a plain log.
constexpr uint64_t kChangelogReplayCost = 4;
constexpr uint64_t kReplayStepBytes = 1 << 20;
constexpr size_t kMaxCommittedChangelog = size_t{1} << 30;

}  // namespace

Bucket::Bucket(Storage& storage, std::shared_ptr<CurrentTable> table, BucketId id)
    : storage_(storage),
      table_(std::move(table)),
      id_(id),
      keyed_(table_->Get()->info->keyed()),
      log_(storage.files, id.storage(), storage.settings.segment_bytes) {
  if (keyed_) MakeViews(std::nullopt, std::nullopt);
  if (storage.settings.clustered()) replica_.role = Replica::Role::kFollower;
}

void Bucket::MakeViews(std::optional<KeyStore::State> rows,
                       std::optional<KeyStore::State> tombstones) {
  keys_.rows = std::make_unique<KeyIndex>(*storage_.keys, storage_.rows, id_.storage(), rows);
  if (table()->info->options.sequence_column.empty()) return;
  keys_.tombstones = std::make_unique<KeyIndex>(*storage_.keys, storage_.rows,
                                                TombstonesOf(id_.storage()), tombstones);
}

Status Bucket::LoadViews() {
  if (!keyed_) return {};
  const auto rows = TRY(storage_.keys->StateOf(id_.storage()));
  MakeViews(rows, TRY(storage_.keys->StateOf(TombstonesOf(id_.storage()))));
  return {};
}

Result<Bucket::Lock> Bucket::LockOnline() const {
  Lock lock(mutex_);
  if (offline_) return std::unexpected(*offline_);
  return lock;
}

Result<Bucket::Lock> Bucket::LockServing() const {
  Lock lock(mutex_);
  // A leader that is offline hands over if it can.
  if (offline_ && replica_.role != Replica::Role::kFollower && !replica_.resigning)
    return std::unexpected(*offline_);
  if (offline_ || !IsServing()) return NotLeader();
  return lock;
}

Result<Bucket::Lock> Bucket::LockKeyed() const {
  if (keyed_) return LockServing();
  return Fail(Errc::kNoPrimaryKey, "table {} has no primary key", table()->info->path);
}

Result<Bucket::Lock> Bucket::LockRows() const { return keyed_ ? LockOnline() : LockKeyed(); }

Status Bucket::CheckOnline() const {
  return LockOnline().transform([](const Lock&) {});
}

Result<OffsetRange> Bucket::Append(std::string_view batches) {
  if (keyed_) {
    return Fail(Errc::kMalformed, "table {} has a primary key, so it takes upserts, not appends",
                table()->info->path);
  }
  const std::shared_ptr<const Table> current = table();
  std::optional<TableFormat> earlier;
  boost::container::small_vector<BatchHeader, 1> headers;
  std::string_view rest = batches;
  do {
    const SchemaId schema = TRY(BatchHeader::Parse(rest)).schema_id;
    const BatchHeader header = TRY(CheckBatch(*TRY(current->FormatOf(schema, earlier)), rest));
    // Then either all of the batches are in sequence or the first is not.
    if (!headers.empty() &&
        (header.from.writer != headers.back().from.writer ||
         (header.from.writer != WriterSequence::kNoWriter &&
          header.from.sequence != NextSequence(headers.back().from.sequence)))) {
      return Fail(Errc::kMalformed, "batches sent together must be one writer's, in sequence");
    }
    headers.push_back(header);
    rest.remove_prefix(header.size);
  } while (!rest.empty());
  TRY(storage_.gate.Admit(batches.size()));

  Lock lock = TRY(LockServing());
  const auto append_all = [&]() -> Result<OffsetRange> {
    std::optional<OffsetRange> all;
    for (const BatchHeader& header : headers) {
      std::optional<OffsetRange> offsets = TRY(log_.writers().Check(header.from));
      if (!offsets)
        offsets = TRY(Write(header, batches.substr(0, header.size), storage_.clock.Now(), nullptr));
      all = {all.value_or(*offsets).begin, offsets->end};
      batches.remove_prefix(header.size);
    }
    return *all;
  };
  Result<OffsetRange> offsets = append_all();
  FinishWrite(std::move(lock));
  return offsets;
}

Result<OffsetRange> Bucket::Put(std::string_view batch, const WriteMode& mode) {
  return Put(TRY(KvBatchReader::Open(batch)), mode);
}

Result<OffsetRange> Bucket::Put(KvBatchReader batch, const WriteMode& mode) {
  TRY(storage_.gate.Admit(batch.unread_bytes()));

  Lock lock = TRY(LockKeyed());
  if (const auto repeated = TRY(log_.writers().Check(batch.from))) return *repeated;
  if (replica_.lacks_fences) return NotLeader();
  if (!fence_.expired())
    return Fail(Errc::kBusy, "a transaction on table {} is being committed", table()->info->path);
  Result<OffsetRange> offsets = WriteKeys(batch, mode, {.time = storage_.clock.Now()});
  FinishWrite(std::move(lock));
  return offsets;
}

Result<std::optional<OffsetRange>> Bucket::CheckSequence(WriterSequence from) const {
  const Lock lock = TRY(LockServing());
  return log_.writers().Check(from);
}

Status Bucket::Apply(std::string_view batch, const WriteMode& mode, const Origin& origin) {
  Lock lock = TRY(LockServing());
  if (replica_.epoch != origin.epoch) return NotLeader();
  if (keyed_) {
    KvBatchReader reader = TRY(KvBatchReader::Open(batch));
    TRY(WriteKeys(reader, mode, origin));
  } else {
    const Annotation annotation{origin.transaction, origin.part};
    TRY(Write(TRY(BatchHeader::Parse(batch)), batch, origin.time, &annotation));
  }
  FinishWrite(std::move(lock));
  return {};
}

Bucket::Hold Bucket::Fence() {
  const Lock lock(mutex_);
  Hold fence = fence_.lock();
  if (!fence) fence_ = fence = std::make_shared<bool>();
  return fence;
}

Status Bucket::VisitLatest(std::span<const std::string_view> keys,
                           const std::function<Status(size_t, const KeyEntry*)>& visit) {
  for (size_t next = 0; next < keys.size();) {
    const Lock lock = TRY(LockKeyed());
    const auto some = keys.subspan(next, std::min(keys.size() - next, KeyIndex::kLoadSize));
    for (const std::string_view key : some.first(TRY(keys_.rows->Load(some))))
      TRY(visit(next++, keys_.rows->Latest(key)));
  }
  return {};
}

Status Bucket::ReserveAutoIncrements(int64_t count) {
  const Lock lock = TRY(LockKeyed());
  return auto_increments_.Reserve(*storage_.catalog, *table()->info, count);
}

Result<OffsetRange> Bucket::WriteKeys(KvBatchReader& batch, const WriteMode& mode,
                                      const Origin& origin) {
  const std::shared_ptr<const Table> current = table();
  const size_t max_bytes =
      origin.transaction == 0 ? storage_.budget.largest_item() : kMaxCommittedChangelog;
  const auto put = [&]() -> Result<OffsetRange> {
    const std::vector<int32_t> targets = TRY(current->MapPositions(batch.schema_id, mode.targets));
    ChangelogWriter changelog(
        *current, TRY(RowMerger::Make(*current->info, {targets, mode.merge})), keys_, log_.end(),
        max_bytes, [&] { return auto_increments_.Take(*storage_.catalog, *current->info); });
    TRY(changelog.Write(batch, mode.deletes));
    changelog.annotation().transaction = origin.transaction;
    changelog.annotation().part = origin.part;
    BatchBuilder& changes = changelog.batch();
    // A client's batches are compressed however small they are.
    const auto [header, bytes] = changes.Finish(
        batch.from,
        current->LightCompression(origin.transaction == 0 ? SIZE_MAX : changes.row_bytes()));
    return Write(header, bytes, origin.time, &changelog.annotation());
  };
  Result<OffsetRange> offsets = put();
  if (!offsets) keys_.ForEach([&](KeyIndex& index) { index.Truncate(log_.end()); });
  return offsets;
}

Result<OffsetRange> Bucket::Write(const BatchHeader& header, std::string_view batch, Timestamp now,
                                  const Annotation* annotation) {
  const OffsetRange offsets = TRY(log_.Append(header, batch, now, annotation));
  Count(header.record_count, batch.size());
  return offsets;
}

void Bucket::Count(int64_t rows, uint64_t bytes) {
  if (!IsInternal(id_)) storage_.counters.rows += rows;
  storage_.counters.uncheckpointed_bytes += bytes * (keyed_ ? kChangelogReplayCost : 1);
}

void Bucket::FinishWrite(Lock lock) {
  if (replica_.on_write) replica_.on_write();
  if (storage_.settings.durability == Durability::kOs) CommitTo(log_.EndMark(), std::move(lock));
}

LogChanges Bucket::Unsynced() const {
  const Lock lock(mutex_);
  return offline_ ? LogChanges() : log_.Unsynced();
}

void Bucket::Commit(const LogChanges& changes, bool in_place) {
  Lock lock(mutex_);
  log_.MarkSynced(changes, in_place);
  CommitTo(changes.end, std::move(lock));
}

void Bucket::CommitTo(const LogMark& mark, Lock lock) {
  if (mark.point.offset <= log_.committed()) return;
  if (replica_.role != Replica::Role::kAlone) {
    Advance(std::move(lock));
    return;
  }
  keys_.ForEach([&](KeyIndex& index) { index.Commit(mark.point.offset); });
  log_.Commit(mark);
  WakeWatchers(std::move(lock));
}

void Bucket::WakeWatchers(Lock lock) {
  const auto watchers = std::exchange(watchers_, {});
  lock.unlock();
  for (const std::weak_ptr<Watcher>& watcher : watchers) {
    if (const auto wake = watcher.lock()) (*wake)();
  }
}

void Bucket::Watch(Offset seen, std::weak_ptr<Watcher> watcher) {
  Lock lock(mutex_);
  if (watchers_.size() == watchers_.capacity()) {
    std::erase_if(watchers_, [](const auto& old) { return old.expired(); });
  }
  watchers_.push_back(std::move(watcher));
  if (offline_ || log_.committed() > seen) WakeWatchers(std::move(lock));
}

Result<OffsetRange> Bucket::Bounds() const {
  const Lock lock = TRY(LockOnline());
  return OffsetRange{log_.start(), log_.committed()};
}

Offset Bucket::synced() const {
  const Lock lock(mutex_);
  return log_.synced();
}

std::shared_ptr<std::atomic<Offset>> Bucket::Pin() {
  const Lock lock(mutex_);
  std::erase_if(pins_, [](const auto& old) { return old.expired(); });
  auto pin = std::make_shared<std::atomic<Offset>>(log_.start());
  pins_.push_back(pin);
  return pin;
}

bool Bucket::pinned() const {
  const Lock lock(mutex_);
  return std::ranges::any_of(pins_, [](const auto& pin) { return !pin.expired(); });
}

Result<Offset> Bucket::Visit(OffsetRange offsets, Annotations annotations,
                             const BatchVisitor& visit) {
  Offset next = offsets.begin;
  const auto walk = [&]() -> Status {
    while (next < offsets.end) {
      LogReader reader = TRY(
          LockOnline().and_then([&](const Lock&) { return log_.OpenReader(next, annotations); }));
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
  const Lock lock = TRY(LockOnline());
  return log_.Read(offset, max_bytes);
}

Result<Offset> Bucket::FindTime(Timestamp time) {
  if (const Timestamp now = storage_.clock.Now(); time > now) {
    return Fail(Errc::kInvalidTimestamp, "timestamp {} is after the server's time, {}",
                time.time_since_epoch().count(), now.time_since_epoch().count());
  }
  const Lock lock = TRY(LockOnline());
  return log_.FindTime(time);
}

Status Bucket::Lookup(std::span<const std::string_view> keys, const ValueVisitor& visit) {
  const Lock lock = TRY(LockKeyed());
  while (!keys.empty()) {
    const size_t ready =
        TRY(keys_.rows->Load(keys.first(std::min(keys.size(), KeyIndex::kLoadSize))));
    for (const std::string_view key : keys.first(ready)) {
      const KeyEntry* entry = keys_.rows->Committed(key);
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
  const Lock lock = TRY(LockKeyed());
  return keys_.rows->Scan(prefix, visit);
}

Result<std::unique_ptr<RowCursor>> Bucket::Capture() {
  const Lock lock = TRY(LockRows());
  return keys_.rows->Capture();
}

Result<int64_t> Bucket::UnstoredBytes() const {
  const Lock lock = TRY(LockRows());
  return keys_.rows->unstored_bytes();
}

Result<int64_t> Bucket::CountRows() const {
  const Lock lock = TRY(LockOnline());
  return keyed_ ? keys_.rows->row_count() : log_.committed() - log_.start();
}

Result<std::optional<Bucket::Checkpoint>> Bucket::BeginCheckpoint(bool with_keys) {
  const Lock lock(mutex_);
  const bool keys_changed = with_keys && keyed_ && keys_.rows->changed();
  if (offline_ || (!log_.changed() && !keys_changed)) return std::nullopt;
  Checkpoint checkpoint{TRY(log_.BeginCheckpoint())};
  if (keys_changed)
    keys_.ForEach([&](KeyIndex& index) { checkpoint.keys.push_back(index.Freeze()); });
  return checkpoint;
}

void Bucket::EndCheckpoint(const Checkpoint& checkpoint, bool keys_stored, bool log_stored) {
  const Lock lock(mutex_);
  if (!checkpoint.keys.empty()) keys_.ForEach([&](KeyIndex& index) { index.Thaw(keys_stored); });
  if (log_stored) log_.EndCheckpoint(checkpoint.log);
}

Status Bucket::RecoverLog(std::string_view state, Offset synced) {
  const Lock lock(mutex_);
  TRY(LoadViews());
  if (keyed_) synced = std::max(synced, keys_.rows->committed());
  TRY(log_.Recover(state, synced));
  if (replica_.role == Replica::Role::kAlone) return {};
  // Only a leader can tell how much more is committed.
  return log_.SetCommitted(std::max(log_.start(), keyed_ ? keys_.rows->committed() : Offset{}));
}

Result<bool> Bucket::ReplayKeys() {
  const Lock lock(mutex_);
  if (offline_ || !keyed_) return true;
  // A clone brings them.
  if (replica_.role != Replica::Role::kAlone && LacksKeys()) return true;
  // Markers expire with their log, so they need no snapshot.
  if (IsInternal(id_)) keys_.rows->Commit(log_.start());
  if (keys_.rows->committed() == log_.committed()) return true;
  if (LacksKeys()) {
    return Fail(Errc::kDamaged,
                "the key store has its rows up to offset {}, its log starts at {}, and no snapshot "
                "fills the gap",
                keys_.rows->committed(), log_.start());
  }
  const std::shared_ptr<const Table> current = table();
  TRY(log_.Replay(keys_.rows->committed(), kReplayStepBytes,
                  [&](const BatchHeader& header, std::string_view batch, const Annotation& note) {
                    return ReplayChangelog(*current, header, batch, note, keys_);
                  }));
  return false;
}

void Bucket::Expire(Timestamp now, Offset needed) {
  const Lock lock(mutex_);
  if (offline_) return;
  log_.ExpireWriters(now - storage_.settings.writer_expiration);
  for (const auto& pin : pins_) {
    if (const auto pinned = pin.lock()) needed = std::min(needed, pinned->load());
  }
  if (keyed_) needed = std::min(needed, keys_.rows->committed());
  const std::shared_ptr<const TableInfo> info = table()->info;
  if (info->options.tiering.enabled) needed = std::min(needed, tiered());
  if (const auto ttl = info->options.log_ttl) log_.Expire(now, *ttl, needed);
}

Bucket::Evicted Bucket::EvictRows(const Eviction& eviction) {
  if (!keyed_) return Evicted::kNothing;
  const Lock lock = eviction.wait_if_busy ? Lock(mutex_) : Lock(mutex_, std::try_to_lock);
  if (!lock) return Evicted::kNothing;
  const bool follower = replica_.role == Replica::Role::kFollower;
  if (eviction.only_as_follower && !follower) return Evicted::kNothing;
  size_t seen = 0;
  keys_.ForEach([&](KeyIndex& index) { seen += index.Evict(eviction.rows); });
  if (seen == 0) return Evicted::kNothing;
  return follower ? Evicted::kAsFollower : Evicted::kAsLeader;
}

void Bucket::TakeOffline(Error reason) {
  Lock lock(mutex_);
  offline_ = std::move(reason);
  Advance(std::move(lock));
}

Status Bucket::RemoveFiles() {
  TRY(storage_.files.RemoveLog(id_.storage()));
  TRY(storage_.keys->Drop(TombstonesOf(id_.storage())));
  return storage_.keys->Drop(id_.storage());
}

}  // namespace freshet
