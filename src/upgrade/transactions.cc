// In the first release, a single node wrote version 1 of commit records, of staged files and of the
// markers of two-phase transactions. A cluster wrote version 2 of the records and the markers,
// which is still read, but it staged large transactions' parts in its commit log.

#include <spdlog/spdlog.h>

#include "catalog/stored_value.h"
#include "format/batch_records.h"
#include "log/checked_record.h"
#include "transaction/commit_log.h"
#include "transaction/part_store.h"
#include "upgrade/upgrade.h"

namespace freshet::upgrade {
namespace {

using transaction::PartStore;

// A node's own meta store has this key once its transactions have been migrated.
constexpr auto kTransactionsKey = "transactions";
constexpr uint32_t kLoneVersion = 1;
constexpr uint32_t kClusterRecordVersion = 2;

// Visits the rows at those offsets of the commit log, each with the transaction that its batch
// names.
Status VisitCommitLog(Bucket& log, OffsetRange offsets,
                      const std::function<Status(int64_t, std::string_view)>& visit) {
  const auto table = log.table();
  TRY(log.Visit(offsets, Annotations::kRead, [&](LoggedBatch& batch) -> Result<bool> {
    TRY(ReadRecords(table->format, batch.header(), TRY(batch.ReadChecked()),
                    [&](ChangeType, std::string_view row) -> Status {
                      return visit(batch.annotation().transaction, TRY(ReadInternalRow(row)));
                    }));
    return true;
  }));
  return {};
}

Status ExtractParts(Storage& storage, Bucket& log, const transaction::pb::Staged& staged) {
  PartWriter file(storage.disk, PartStore::PathOf(storage.settings, staged.transaction()));
  TRY(storage.disk.Remove(file.path()));
  TargetSet targets;
  const auto extract = [&](int64_t named, std::string_view row) -> Status {
    if (named != staged.transaction()) return {};
    const auto chunk = TRY(Peers::Parse<transaction::pb::Chunk>(row));
    for (const transaction::pb::Part& part : chunk.parts()) {
      targets.insert(part.target());
      TRY(file.Add(transaction::ViewOf(part)));
    }
    return {};
  };
  TRY(VisitCommitLog(log, cluster::OffsetsOf(staged.offsets()), extract));
  return file.Finish(targets);
}

// Writes a file for each transaction whose parts this replica of the commit log has whole, which
// it does if the record that follows them is there. The node later removes those that nothing
// needs.
Status MigrateReplica(Storage& storage, Bucket& log) {
  const Bucket::Progress bounds = log.progress();
  std::map<int64_t, transaction::pb::Staged> found;
  TRY(VisitCommitLog(log, {bounds.start, bounds.end}, [&](int64_t named, std::string_view row) {
    transaction::pb::Record record;
    if (named != 0 || !record.ParseFromString(row) || record.version() != kClusterRecordVersion)
      return Status();
    for (const transaction::pb::Staged& staged : {record.staged(), record.kept()}) {
      if (staged.transaction() != 0 && Offset{staged.offsets().begin()} >= bounds.start)
        found[staged.transaction()] = staged;
    }
    return Status();
  }));
  for (const transaction::pb::Staged& staged : found | std::views::values)
    TRY(ExtractParts(storage, log, staged));
  return {};
}

// A transaction's targets and parts in version 1: the first parts in a file, and the rest in the
// record or the marker.
struct LoneParts {
  LoneParts(Storage& storage, int64_t id, ByteReader& in)
      : disk(storage.disk), path(fmt::format("{}/staged/{}", storage.settings.data_dir, id)) {
    const auto number = [&] { return static_cast<int32_t>(in.Varint()); };
    for (uint64_t count = in.Varint(); count > 0 && in.ok(); --count) {
      Target& target = targets.emplace_back(TableId{static_cast<int64_t>(in.Varint())});
      target.partition = in.Sized();
      target.bucket = number();
      target.merge = in.Get<MergeMode>();
      for (uint64_t columns = in.Varint(); columns > 0 && in.ok(); --columns)
        target.columns.push_back(number());
      last_parts.push_back(number());
    }
    file_bytes = in.Varint();
    held = in.Sized();
  }

  [[nodiscard]] Status Read(const PartWriter::Visitor& visit) const {
    int32_t number = 0;
    const auto take = [&](ByteReader& records) -> Status {
      ByteReader in(TakeChecked(records));
      const uint64_t target = in.Varint();
      const std::string_view deletes = in.Sized();
      if (!in.ok() || target >= targets.size())
        return Fail(Errc::kDamaged, "part {} of {} is damaged", number, path);
      return visit({number++, static_cast<int32_t>(target), in.rest(), deletes});
    };
    const auto file = file_bytes > 0 ? TRY(disk.Open(path, OpenMode::kExisting)) : nullptr;
    std::string record;
    for (uint64_t position = 0; position < file_bytes; position += record.size()) {
      std::array<char, kCheckedPrefixSize> prefix{};
      TRY(file->Read(position, prefix));
      record.assign(std::min(CheckedSize(prefix.data()), file_bytes - position), '\0');
      TRY(file->Read(position, record));
      ByteReader in(record);
      TRY(take(in));
    }
    for (ByteReader in(held); !in.rest().empty();) TRY(take(in));
    return {};
  }

  Disk& disk;
  std::string path;
  std::vector<Target> targets;
  std::vector<int32_t> last_parts;
  uint64_t file_bytes = 0;
  std::string_view held;
};

// The release logged such an error and went on, and so does the upgrade.
Status LogIfLost(int64_t id, const Status& status) {
  if (status || status.error().code == Errc::kDiskFull || status.error().code == Errc::kIo)
    return status;
  spdlog::error("a part of transaction {} is lost: {}", id, status.error().message);
  return {};
}

// The last of the transaction's parts that the bucket's log has, or -1.
Result<int32_t> FindLastPart(Bucket& bucket, Offset floor, int64_t id) {
  int32_t last = -1;
  const Bucket::Progress log = bucket.progress();
  TRY(bucket.Visit({std::max(floor, log.start), log.end}, Annotations::kRead,
                   [&](LoggedBatch& batch) {
                     if (batch.annotation().transaction == id) last = batch.annotation().part;
                     return true;
                   }));
  return last;
}

// Writes the parts of a committed transaction that the logs lack.
Status FinishLoneRecord(LocalStore& store, std::string_view record) {
  ByteReader in(record.substr(sizeof(kLoneVersion)));
  const auto id = in.Get<int64_t>();
  const auto time = in.Get<Timestamp>();
  const LoneParts parts(store.storage(), id, in);
  // For each target. A bucket is null if it has been dropped or is damaged.
  std::vector<std::shared_ptr<Bucket>> buckets;
  std::vector<int32_t> held;
  bool finished = true;
  for (const auto& [target, last] : std::views::zip(parts.targets, parts.last_parts)) {
    const PartitionId owner{static_cast<int64_t>(in.Varint())};
    const Offset floor{static_cast<int64_t>(in.Varint())};
    const auto bucket = store.buckets().FindAny(
        {target.table, target.partition.empty() ? std::nullopt : std::optional(owner),
         target.bucket});
    buckets.push_back(bucket && (*bucket)->CheckOnline() ? *bucket : nullptr);
    held.push_back(buckets.back() ? TRY(FindLastPart(**bucket, floor, id)) : INT32_MAX);
    finished = finished && held.back() >= last;
  }
  if (!in.done()) return Fail(Errc::kDamaged, "a commit record is damaged");
  // Its file is gone.
  if (finished) return {};
  return LogIfLost(id, parts.Read([&](const StagedPart& part) -> Status {
    if (part.number <= held[part.target]) return {};
    const Target& target = parts.targets[part.target];
    TRY(LogIfLost(id, buckets[part.target]
                          ->writer()
                          .Apply(part.batch, part.deletes, {target.columns, target.merge},
                                 {id, part.number, time})
                          .transform([](size_t) {})));
    TRY(store.committer().CommitNow({buckets[part.target]}));
    store.row_keeper().MakeRoom();
    return {};
  }));
}

// Gives a two-phase transaction's marker today's value, or none if its parts cannot be read.
Status Restage(Storage& storage, Marker& marker) {
  const int64_t id = std::strtoll(&marker.key[Transactions::kPreparedPrefix.size()], nullptr, 10);
  const std::string old = *std::exchange(marker.value, std::nullopt);
  ByteReader in(std::string_view(old).substr(sizeof(kLoneVersion)));
  const LoneParts parts(storage, id, in);
  Staging staging(storage.disk, PartStore::PathOf(storage.settings, id));
  TRY(storage.disk.Remove(staging.path()));
  const Status read = parts.Read([&](const StagedPart& part) {
    return staging.Add(
        {parts.targets[part.target], std::string(part.batch), std::string(part.deletes)});
  });
  if (!read) return LogIfLost(id, read);
  TRY(staging.Seal());
  marker.value = TRY(transaction::RecordOf(id, staging)).SerializeAsString();
  return {};
}

Status MigrateLoneNode(LocalStore& store, Bucket& log) {
  const std::shared_ptr<Bucket> markers = TRY(store.buckets().FindAny(kMarkerBucket));
  Marker settled{transaction::CommitLog::SettledKey(log.id())};
  settled.value = TRY(LookUpMarker(*markers, settled.key));
  const Bucket::Progress bounds = log.progress();
  if (bounds.end == Offset{}) return {};
  const Offset from = settled.value ? ByteReader(*settled.value).Get<Offset>() : Offset{};
  TRY(VisitCommitLog(log, {std::max(from, bounds.start), bounds.end},
                     [&](int64_t, std::string_view record) -> Status {
                       TRY(CheckFormatVersion("a commit record", ByteReader(record).Get<uint32_t>(),
                                              kLoneVersion));
                       return FinishLoneRecord(store, record);
                     }));

  std::map<std::string, std::string> prepared;
  TRY(markers->Scan(Transactions::kPreparedPrefix, [&](std::string_view key, std::string_view row) {
    return prepared.emplace(key, row).second;
  }));
  std::vector<Marker> changes;
  for (const auto& [key, row] : prepared) {
    Marker marker = TRY(DecodeMarker(row));
    marker.key = key;
    // An earlier attempt may have got this far.
    if (!marker.value->starts_with(NewValue(kLoneVersion))) continue;
    TRY(Restage(store.storage(), changes.emplace_back(std::move(marker))));
  }
  Put<Offset>(settled.value.emplace(), bounds.end);
  changes.push_back(settled);
  TRY(markers->writer().Apply(MakeMarkerPart(changes).batch, {}, {},
                              {.time = store.storage().clock.Now()}));
  return store.committer().CommitNow({markers});
}

}  // namespace

Status MigrateTransactions(LocalStore& store) {
  Storage& storage = store.storage();
  if (!TRY(storage.meta->Scan(kTransactionsKey)).empty()) return {};
  const std::shared_ptr<Bucket> log = TRY(store.buckets().FindAny(CommitLogBucket(0)));
  const bool alone = !storage.settings.clustered();
  // The damage has been reported, and refuses new transactions.
  if (!log->CheckOnline() || (alone && !TRY(store.buckets().FindAny(kMarkerBucket))->CheckOnline()))
    return {};
  const Status migrated = alone ? MigrateLoneNode(store, *log) : MigrateReplica(storage, *log);
  if (!alone && !migrated && migrated.error().code == Errc::kDamaged) {
    // The other replicas have the log and the parts.
    spdlog::error("{}", migrated.error().message);
    log->replica().Condemn(migrated.error());
    return {};
  }
  TRY(migrated);
  return storage.meta->Commit({{kTransactionsKey, ""}});
}

}  // namespace freshet::upgrade
