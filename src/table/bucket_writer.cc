#include "table/bucket_writer.h"

#include <boost/container/small_vector.hpp>

namespace freshet {
namespace {

constexpr size_t kMaxCommittedChangelog = size_t{1} << 30;

}  // namespace

Result<OffsetRange> BucketWriter::Append(std::string_view batches) {
  const std::shared_ptr<const Table> table = state_.table();
  if (state_.keyed) {
    return Fail(Errc::kMalformed, "table {} has a primary key, so it takes upserts, not appends",
                table->info->path);
  }
  std::optional<TableFormat> earlier;
  boost::container::small_vector<WholeBatch, 1> checked;
  std::string_view rest = batches;
  do {
    const SchemaId schema = TRY(BatchHeader::Parse(rest)).schema_id;
    const BatchHeader header = TRY(CheckBatch(*TRY(table->FormatOf(schema, earlier)), rest));
    // Then either all of the batches are in sequence or the first is not.
    const WriterSequence last = checked.empty() ? WriterSequence() : checked.back().header.from;
    if (!checked.empty() && (header.from.writer != last.writer ||
                             (last.writer != WriterSequence::kNoWriter &&
                              header.from.sequence != NextSequence(last.sequence)))) {
      return Fail(Errc::kMalformed, "batches sent together must be one writer's, in sequence");
    }
    checked.push_back({header, rest.substr(0, header.size)});
    rest.remove_prefix(header.size);
  } while (!rest.empty());
  TRY(state_.storage.gate.Admit(batches.size()));

  Wakeups wakeups;
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckServing());
  const auto append_all = [&] REQUIRES(state_.mutex) -> Result<OffsetRange> {
    std::optional<OffsetRange> all;
    for (const WholeBatch& batch : checked) {
      std::optional<OffsetRange> offsets = TRY(state_.log.writers().Check(batch.header.from));
      if (!offsets) offsets = TRY(Write(batch, state_.storage.clock.Now(), nullptr));
      all = {all.value_or(*offsets).begin, offsets->end};
    }
    return *all;
  };
  Result<OffsetRange> offsets = append_all();
  FinishWrite(wakeups);
  return offsets;
}

Result<OffsetRange> BucketWriter::Put(std::string_view encoded, const WriteMode& mode) {
  return Put(WriteBatch(TRY(KvBatchReader::Open(encoded))), mode);
}

Result<OffsetRange> BucketWriter::Put(const WriteBatch& batch, const WriteMode& mode) {
  TRY(state_.storage.gate.Admit(batch.bytes()));
  Wakeups wakeups;
  const MutexLock turn(turn_);
  return Merge(batch, mode, nullptr, wakeups);
}

Result<std::optional<OffsetRange>> BucketWriter::CheckSequence(WriterSequence from) const {
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckServing());
  return state_.log.writers().Check(from);
}

Result<size_t> BucketWriter::Apply(std::string_view batch, std::string_view deletes,
                                   const WriteMode& mode, const Origin& origin) {
  Wakeups wakeups;
  if (state_.keyed) {
    const WriteBatch writes = TRY(WriteBatch::Open(*state_.table(), batch, deletes));
    const MutexLock turn(turn_);
    TRY(Merge(writes, mode, &origin, wakeups));
    return writes.bytes();
  }
  const Annotation annotation{origin.transaction, origin.part};
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckServing());
  if (state_.replica.epoch != origin.epoch) return state_.NotLeader();
  TRY(Write({TRY(BatchHeader::Parse(batch)), batch}, origin.time, &annotation));
  FinishWrite(wakeups);
  return 0;
}

Result<OffsetRange> BucketWriter::Merge(const WriteBatch& batch, const WriteMode& mode,
                                        const Origin* part, Wakeups& wakeups) {
  const std::shared_ptr<const Table> table = state_.table();
  Storage& storage = state_.storage;

  MutexLock lock(state_.mutex);
  if (!part) {
    TRY(state_.CheckServingKeys());
    if (const auto repeated = TRY(state_.log.writers().Check(batch.from()))) return *repeated;
    if (state_.replica.lacks_fences) return state_.NotLeader();
    if (!fence_.expired())
      return Fail(Errc::kBusy, "a transaction on table {} is being committed", table->info->path);
  }
  const Origin origin =
      part ? *part : Origin{.time = storage.clock.Now(), .epoch = state_.replica.epoch};
  const bool of_client = origin.transaction == 0;
  // A bucket that has lost its role while the lock was free has taken the merged rows back.
  const auto check_role = [&,
                           demotions = state_.replica.demotions] REQUIRES(state_.mutex) -> Status {
    TRY(state_.CheckServing());
    if (state_.replica.epoch == origin.epoch && state_.replica.demotions == demotions) return {};
    return state_.NotLeader();
  };
  TRY(check_role());
  const std::vector<int32_t> targets = TRY(table->MapPositions(batch.schema_id(), mode.targets));
  ChangelogWriter changelog(
      *table, batch, TRY(RowMerger::Make(*table->info, {targets, mode.merge})), state_.log.end(),
      of_client ? storage.budget.largest_item() : kMaxCommittedChangelog,
      [&] REQUIRES(turn_) { return auto_increments_.Take(*storage.catalog, *table->info); });
  changelog.annotation().transaction = origin.transaction;
  changelog.annotation().part = origin.part;

  Status merged = changelog.MergeSome(state_.keys);
  while (merged && !changelog.merged()) {
    lock.Unlock();
    lock.Relock();
    merged = check_role();
    if (merged) merged = changelog.MergeSome(state_.keys);
  }
  lock.Unlock();
  const Result<WholeBatch> changes = merged.and_then([&] { return changelog.Finish(of_client); });
  lock.Relock();
  const auto append = [&] REQUIRES(state_.mutex) -> Result<OffsetRange> {
    TRY(changes);
    TRY(check_role());
    return Write(*changes, origin.time, &changelog.annotation());
  };
  Result<OffsetRange> offsets = append();
  offsets ? FinishWrite(wakeups) : state_.TruncateKeys(state_.log.end());
  return offsets;
}

Result<OffsetRange> BucketWriter::Write(const WholeBatch& batch, Timestamp now,
                                        const Annotation* annotation) {
  const OffsetRange offsets = TRY(state_.log.Append(batch.header, batch.bytes, now, annotation));
  state_.Count(batch.header.record_count, batch.bytes.size());
  return offsets;
}

void BucketWriter::FinishWrite(Wakeups& wakeups) {
  if (state_.replica.on_write) state_.replica.on_write();
  if (state_.storage.settings.durability == Durability::kOs)
    state_.Advance(wakeups, state_.log.EndMark());
}

std::shared_ptr<const void> BucketWriter::Fence() {
  const MutexLock turn(turn_);
  std::shared_ptr<const void> fence = fence_.lock();
  if (!fence) fence_ = fence = std::make_shared<bool>();
  return fence;
}

void BucketWriter::NoteFencesRestored(int32_t epoch) {
  const MutexLock lock(state_.mutex);
  if (epoch == state_.replica.epoch) state_.replica.lacks_fences = false;
}

Status BucketWriter::VisitLatest(std::span<const std::string_view> keys,
                                 const std::function<Status(size_t, const KeyEntry*)>& visit) {
  for (size_t next = 0; next < keys.size();) {
    const MutexLock turn(turn_);
    const MutexLock lock(state_.mutex);
    TRY(state_.CheckServingKeys());
    KeyIndex& rows = *state_.keys.rows;
    const auto some = keys.subspan(next, std::min(keys.size() - next, KeyIndex::kLoadSize));
    for (const std::string_view key : some.first(TRY(rows.Load(some))))
      TRY(visit(next++, rows.Latest(key)));
  }
  return {};
}

Status BucketWriter::ReserveAutoIncrements(int64_t count) {
  const MutexLock turn(turn_);
  const MutexLock lock(state_.mutex);
  TRY(state_.CheckServingKeys());
  return auto_increments_.Reserve(*state_.storage.catalog, *state_.table()->info, count);
}

}  // namespace freshet
