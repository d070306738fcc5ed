#include "table/local_transactions.h"

#include <array>
#include <ranges>

#include "catalog/stored_value.h"
#include "table/merge_check.h"

namespace freshet {
namespace {

constexpr uint32_t kPreparedVersion = 1;

std::set<TableId> TablesOf(const Staging& staging) {
  std::set<TableId> tables;
  for (const Target& target : staging.targets()) tables.insert(target.table);
  tables.erase(kMarkerBucket.table);
  return tables;
}

bool NeedsMergeCheck(const Storage& storage, const CommitRecord& record) {
  const auto needs = [&](const Target& target, const CommitRecord::Destination& to) {
    return MergeCheck::IsNeeded(storage, *to.bucket->table()->info, target.merge,
                                record.staging.bytes(), record.destinations.size());
  };
  return std::ranges::any_of(
      std::views::zip_transform(needs, record.staging.targets(), record.destinations),
      std::identity());
}

// Checks the parts against the stored rows. `read_before` may be null.
Status CheckParts(Storage& storage, const CommitRecord& record,
                  const std::function<Offset(const BucketId&)>& read_before) {
  MergeCheck merges(storage);
  return record.staging.Read([&](const Staging::Staged& part) -> Status {
    Bucket& bucket = *record.destinations[part.target].bucket;
    if (IsInternal(bucket.id())) return {};
    if (read_before) TRY(CheckUnchanged(bucket, part.batch, read_before(bucket.id())));
    const Target& target = record.staging.targets()[part.target];
    return merges.Add(bucket, part.batch, {target.columns, target.merge, part.deletes});
  });
}

}  // namespace

LocalTransactions::LocalTransactions(Storage& storage, BucketMap& buckets, Committer& committer,
                                     std::function<void()> make_room)
    : Transactions(storage),
      buckets_(buckets),
      committer_(committer),
      make_room_(std::move(make_room)) {}

Status LocalTransactions::Recover() {
  const auto commits = TRY(buckets_.FindAny(kCommitBucket));
  // The damage has been reported, and refuses new transactions.
  if (!commits->CheckOnline() || !marker_bucket().CheckOnline()) return {};
  if (const auto stored = TRY(FindMarker(kSettledKey)))
    unsettled_.records = ByteReader(*stored).Get<Offset>();
  records_end_ = TRY(commits->Bounds()).end;
  for (CommitRecord& record :
       TRY(RecoverCommits(buckets_, unsettled_.records, storage_.disk, folder_))) {
    unfinished_[record.id] = {record.position, record.time};
    stalled_.push_back(std::move(record));
  }
  const Status finished = Finish();
  return !finished && finished.error().code == Errc::kDiskFull ? Status() : finished;
}

Result<std::vector<CommitRecord::Destination>> LocalTransactions::Resolve(const Staging& staging) {
  std::vector<CommitRecord::Destination> destinations;
  for (const BucketId& id : TRY(Locate(staging.targets()))) {
    std::shared_ptr<Bucket> bucket = TRY(buckets_.FindAny(id));
    TRY(bucket->CheckOnline());
    destinations.emplace_back(id, bucket->synced(), bucket);
  }
  return destinations;
}

Status LocalTransactions::TryToCommit(Transaction& transaction) {
  // What has been prepared was promised room.
  TRY(transaction.prepared_ ? storage_.gate.CheckOpen()
                            : storage_.gate.Admit(transaction.staging_.bytes()));
  if (transaction.prepared_) transaction.markers.push_back({PreparedKey(transaction.id_)});
  std::set<TableId> marker_hashes;
  for (const std::vector<Marker>* markers : {&transaction.markers, &transaction.expected}) {
    for (const Marker& marker : *markers) marker_hashes.insert(HashOfMarker(marker.key));
  }
  const Bucket::Hold markers_held = marker_locks_.Hold(std::move(marker_hashes));
  if (!transaction.expected.empty()) TRY(CheckFinished());
  for (const Marker& expected : transaction.expected)
    TRY(CheckExpected(expected, TRY(FindMarker(expected.key))));
  if (!transaction.markers.empty() && !std::exchange(transaction.markers_staged_, true))
    TRY(transaction.staging_.Add(MakeMarkerPart(transaction.markers)));
  if (transaction.staging_.targets().empty()) return {};
  TRY(transaction.staging_.Sync());
  CommitRecord record{.id = transaction.id_,
                      .staging = transaction.staging_,
                      .destinations = TRY(Resolve(transaction.staging_))};

  std::unique_lock entering(entering_);
  const std::shared_lock committing(committing_);
  entering.unlock();
  const std::set<TableId> tables = TablesOf(record.staging);
  if (transaction.read_before || NeedsMergeCheck(storage_, record)) {
    turns_.Take(tables, nullptr, [&](auto) {
      std::unique_lock lock(mutex_);
      fenced_.insert_range(tables);
      ++fence_count_;
      lock.unlock();
      for (const auto& bucket : record.Buckets()) record.fences.push_back(bucket->Fence());
      record.outcome = CheckParts(storage_, record, transaction.read_before);
      if (record.outcome) CommitTogether(tables, std::array{&record});
      record.fences.clear();
      lock.lock();
      for (const TableId table : tables) fenced_.erase(table);
      --fence_count_;
    });
  } else if (record.staging.has_file()) {
    turns_.Take(tables, nullptr, [&](auto) { CommitTogether(tables, std::array{&record}); });
  } else {
    turns_.Take(tables, &record,
                [&](std::span<CommitRecord* const> records) { CommitTogether(tables, records); });
  }
  const std::scoped_lock lock(mutex_);
  transaction.keep_file_ = transaction.keep_file_ || unfinished_.contains(record.id);
  return record.outcome;
}

void LocalTransactions::CommitTogether(const std::set<TableId>& tables,
                                       std::span<CommitRecord* const> waiting) {
  std::vector<CommitRecord*> records;
  for (CommitRecord* record : waiting) {
    for (const CommitRecord::Destination& to : record->destinations) {
      if (record->outcome) record->outcome = CheckStillOpen(*storage_.catalog, to.id);
    }
    if (record->outcome) records.push_back(record);
  }
  if (records.empty()) return;
  const Status written = CheckNotStalled(tables).and_then([&] { return WriteRecords(records); });
  const Status applied = written.and_then([&] { return Apply(records); });
  for (CommitRecord* record : records) {
    if (applied) {
      Forget(*record);
    } else if (written) {
      const std::scoped_lock lock(mutex_);
      stalled_.push_back(*record);
      record->outcome =
          Fail(Errc::kUnfinished, "the write is committed, but cannot be read yet: {}",
               applied.error().message);
    } else {
      record->outcome = written;
    }
  }
}

Status LocalTransactions::WriteRecords(std::span<CommitRecord* const> records) {
  const auto commits = TRY(buckets_.FindAny(kCommitBucket));
  const auto table = commits->table();
  const Timestamp now = storage_.clock.Now();
  BatchBuilder batch(table->format, SIZE_MAX);
  for (CommitRecord* record : records) {
    record->time = now;
    TRY(batch.Add(ChangeType::kAppend, MakeInternalRow(record->Encode()), {}));
  }
  const auto [header, bytes] = batch.Finish({});
  {
    const std::scoped_lock lock(mutex_);
    TRY(commits->Apply(bytes, {}, {.time = now}));
    for (const CommitRecord* record : records) unfinished_[record->id] = {records_end_, now};
    records_end_ = records_end_ + header.record_count;
  }
  return committer_.CommitNow({commits});
}

Status LocalTransactions::Apply(std::span<CommitRecord* const> records) {
  std::vector<std::shared_ptr<Bucket>> buckets;
  bool large = false;
  const auto commit = [&] {
    return (large ? committer_.CommitAside(buckets) : committer_.CommitNow(buckets))
        .transform(make_room_);
  };
  for (CommitRecord* record : records) {
    buckets.append_range(record->Buckets());
    large = large || record->staging.has_file();
    TRY(record->Apply(commit));
  }
  return commit();
}

void LocalTransactions::Forget(const CommitRecord& record) {
  if (record.staging.has_file()) std::ignore = storage_.disk.Remove(record.staging.path());
  const std::scoped_lock lock(mutex_);
  unfinished_.erase(record.id);
}

Status LocalTransactions::ForceMarkers(std::vector<Marker> markers, std::vector<Marker> expected) {
  const auto transaction = TRY(Begin());
  transaction->markers = std::move(markers);
  transaction->expected = std::move(expected);
  transaction->prepared_ = true;
  return Commit(*transaction);
}

Status LocalTransactions::Prepare(Transaction& transaction, Timestamp expiry) {
  TRY(storage_.gate.Admit(transaction.staging_.bytes()));
  TRY(transaction.staging_.Sync());
  TRY(Resolve(transaction.staging_));
  std::string stored = NewValue(kPreparedVersion);
  transaction.staging_.Encode(stored);
  transaction.markers.emplace_back(PreparedKey(transaction.id_), std::move(stored), expiry);
  transaction.keep_file_ = true;
  return ForceMarkers(std::exchange(transaction.markers, {}), transaction.expected);
}

Result<std::unique_ptr<Transaction>> LocalTransactions::Resume(int64_t id) {
  {
    const std::scoped_lock lock(mutex_);
    if (unfinished_.contains(id) || !open_.insert(id).second)
      return Fail(Errc::kBusy, "transaction {} is being written or committed", id);
  }
  auto transaction = std::make_unique<Transaction>(*this, id);
  transaction->prepared_ = transaction->keep_file_ = true;
  const std::optional<std::string> stored = TRY(FindMarker(PreparedKey(id)));
  if (!stored) return nullptr;
  TRY(ReadValue("a prepared transaction", kPreparedVersion, *stored,
                [&](ByteReader& in) { transaction->staging_.Decode(in); }));
  return transaction;
}

Status LocalTransactions::Abort(Transaction& transaction) {
  transaction.markers.push_back({PreparedKey(transaction.id_)});
  TRY(ForceMarkers(std::exchange(transaction.markers, {}), transaction.expected));
  transaction.keep_file_ = false;
  return {};
}

Status LocalTransactions::CheckNotStalled(const std::set<TableId>& tables) const {
  const std::scoped_lock lock(mutex_);
  for (const CommitRecord& record : stalled_) {
    // Markers must change in the order of their commits.
    if (tables.empty() || std::ranges::any_of(TablesOf(record.staging), [&](TableId table) {
          return tables.contains(table);
        }))
      return Fail(Errc::kBusy,
                  "transaction {} is committed, but the disk has not yet taken all of its rows",
                  record.id);
  }
  return {};
}

Status LocalTransactions::Between(std::vector<TableId> tables, const std::function<Status()>& cut) {
  if (tables.empty()) return cut();
  const std::set<TableId> all(std::from_range, tables);
  Status status;
  turns_.Take(all, nullptr, [&](auto) { status = CheckNotStalled(all).and_then(cut); });
  return status;
}

Result<std::optional<std::string>> LocalTransactions::FindMarker(std::string_view key) {
  return LookUpMarker(marker_bucket(), key);
}

bool LocalTransactions::Fenced(TableId table) const {
  const std::scoped_lock lock(mutex_);
  return fenced_.contains(table);
}

Transactions::Unsettled LocalTransactions::Settle() {
  std::unique_lock lock(mutex_);
  Offset settled = records_end_;
  Timestamp time = storage_.clock.Now();
  for (const auto& [position, committed] : unfinished_ | std::views::values) {
    settled = std::min(settled, position);
    time = std::min(time, committed);
  }
  lock.unlock();
  std::string value;
  Put<Offset>(value, settled);
  // It is durable only with the next sync of the bucket.
  if (settled <= unsettled_.records ||
      marker_bucket().Apply(MakeMarkerPart(std::array{Marker{kSettledKey, value}}).batch, {},
                            {.time = storage_.clock.Now()}))
    unsettled_ = {std::max(settled, unsettled_.records), time};
  return unsettled_;
}

Status LocalTransactions::Pause(const std::function<Status(std::span<const std::string>)>& work) {
  const std::scoped_lock entering(entering_);
  const std::scoped_lock committing(committing_);
  TRY(CheckNotStalled({}));
  std::vector<std::string> prepared;
  for (const std::string& name : TRY(storage_.disk.List(folder_))) {
    const int64_t id = std::strtoll(name.c_str(), nullptr, 10);
    if (TRY(FindMarker(PreparedKey(id)))) prepared.push_back(StagedPath(folder_, id));
  }
  return work(prepared);
}

Status LocalTransactions::Finish() {
  std::unique_lock lock(mutex_);
  std::vector<CommitRecord*> records;
  records.reserve(stalled_.size());
  for (CommitRecord& record : stalled_) records.push_back(&record);
  lock.unlock();
  if (records.empty()) return {};
  TRY(storage_.gate.CheckOpen());
  TRY(Apply(records));
  for (const CommitRecord* record : records) Forget(*record);
  lock.lock();
  stalled_.erase(stalled_.begin(), stalled_.begin() + std::ssize(records));
  return {};
}

Status LocalTransactions::Sweep(const std::stop_token& stop) {
  TRY(RemoveExpiredMarkers(marker_bucket(), storage_.clock.Now(), stop,
                           std::bind_front(&LocalTransactions::ForceMarkers, this)));
  for (const std::string& name : TRY(storage_.disk.List(folder_))) {
    const int64_t id = std::strtoll(name.c_str(), nullptr, 10);
    // The file of one that is in use or prepared stays.
    if (const auto resumed = Resume(id); resumed && !*resumed) {
      TRY(CheckNotStalled({}));
      TRY(storage_.disk.Remove(StagedPath(folder_, id)));
    }
  }
  return {};
}

}  // namespace freshet
