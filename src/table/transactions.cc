#include "table/transactions.h"

#include <array>
#include <ranges>

#include "catalog/stored_value.h"

namespace freshet {
namespace {

constexpr uint32_t kPreparedVersion = 1;
constexpr auto kSettledKey = "settled";

std::string PreparedKey(int64_t id) { return fmt::format("prepared/{}", id); }

std::set<TableId> TablesOf(const Staging& staging) {
  std::set<TableId> tables;
  for (const Target& target : staging.targets()) tables.insert(target.table);
  tables.erase(kMarkerBucket.table);
  return tables;
}

Status CheckUnchanged(const CommitRecord& record,
                      const std::function<Offset(const BucketId&)>& read_before) {
  return record.staging.Read([&](const Staging::Staged& part) -> Status {
    Bucket& bucket = *record.destinations[part.target].bucket;
    if (IsInternal(bucket.id())) return {};
    std::vector<std::string_view> keys;
    for (KvBatchReader batch = TRY(KvBatchReader::Open(part.batch)); !batch.done();)
      keys.push_back(batch.Next().key);
    if (TRY(bucket.HasRowsBefore(keys, read_before(bucket.id())))) return {};
    return Fail(Errc::kConflict, "other writers keep changing the same rows of table {}",
                bucket.table()->info->path);
  });
}

}  // namespace

Transaction::Transaction(Transactions& owner, int64_t id)
    : owner_(owner), id_(id), staging_(owner.storage_.disk, StagedPath(owner.folder_, id)) {}

Transaction::~Transaction() {
  // Sweep() finds what this leaves.
  if (staging_.has_file() && !keep_file_)
    std::ignore = owner_.storage_.disk.Remove(staging_.path());
  const std::scoped_lock lock(owner_.mutex_);
  owner_.open_.erase(id_);
}

Status Transaction::Add(const Part& part) {
  TRY(owner_.storage_.gate.Admit(part.batch.size()));
  return staging_.Add(part);
}

Transactions::Transactions(Storage& storage, BucketMap& buckets, Committer& committer,
                           std::function<void()> make_room)
    : storage_(storage),
      buckets_(buckets),
      committer_(committer),
      make_room_(std::move(make_room)),
      folder_(storage.settings.data_dir + "/staged"),
      markers_(buckets) {}

Status Transactions::Recover() {
  const auto commits = TRY(buckets_.FindAny(kCommitBucket));
  // The damage has been reported, and refuses new transactions.
  if (!commits->CheckOnline() || !markers_.bucket()->CheckOnline()) return {};
  if (const auto stored = TRY(markers_.Find(kSettledKey)))
    settled_ = ByteReader(*stored).Get<Offset>();
  records_end_ = TRY(commits->Bounds()).end;
  for (CommitRecord& record : TRY(RecoverCommits(buckets_, settled_, storage_.disk, folder_))) {
    unfinished_[record.id] = {record.position, record.time};
    stalled_.push_back(std::move(record));
  }
  const Status finished = Finish();
  return !finished && finished.error().code == Errc::kDiskFull ? Status() : finished;
}

Result<std::unique_ptr<Transaction>> Transactions::Begin() {
  // An annotation has 0 for no transaction.
  const int64_t id = TRY(storage_.catalog->NewWriterId()) + 1;
  const std::scoped_lock lock(mutex_);
  open_.insert(id);
  return std::make_unique<Transaction>(*this, id);
}

Result<std::vector<CommitRecord::Destination>> Transactions::Resolve(const Staging& staging) {
  Catalog& catalog = *storage_.catalog;
  std::map<TableId, std::set<std::string>> missing;
  for (const Target& target : staging.targets()) {
    if (!target.partition.empty() &&
        !catalog.GetPartition(TRY(catalog.GetTable(target.table))->path, target.partition))
      missing[target.table].insert(target.partition);
  }
  for (const auto& [id, names] : missing) {
    const auto table = TRY(catalog.GetTable(id));
    const int32_t most = storage_.settings.max_partition_count;
    if (std::cmp_greater(TRY(catalog.ListPartitions(*table, {})).size() + names.size(), most)) {
      return Fail(Errc::kTooManyPartitions,
                  "{} new partitions would take table {} beyond max.partition.num, which is {}",
                  names.size(), table->path, most);
    }
  }
  for (const auto& [id, names] : missing) {
    const auto table = TRY(catalog.GetTable(id));
    for (const std::string& name : names) {
      PartitionSpec spec;
      for (const auto& [column, value] :
           std::views::zip(table->descriptor.partition_key, std::views::split(name, '$')))
        spec.emplace_back(column, std::string_view(value));
      TRY(catalog.CreatePartition(table->path, spec, IfExists::kIgnore));
    }
  }

  std::vector<CommitRecord::Destination> destinations;
  for (const Target& target : staging.targets()) {
    BucketId id{target.table, std::nullopt, target.bucket};
    if (!target.partition.empty())
      id.partition =
          TRY(catalog.GetPartition(TRY(catalog.GetTable(target.table))->path, target.partition)).id;
    std::shared_ptr<Bucket> bucket = TRY(buckets_.FindAny(id));
    TRY(bucket->CheckOnline());
    destinations.emplace_back(id, bucket->synced(), bucket);
  }
  return destinations;
}

Status Transactions::Commit(Transaction& transaction) {
  // What has been prepared was promised room.
  TRY(transaction.prepared_ ? storage_.gate.CheckOpen()
                            : storage_.gate.Admit(transaction.staging_.bytes()));
  if (transaction.prepared_) transaction.markers.push_back({PreparedKey(transaction.id_)});
  if (!transaction.markers.empty())
    TRY(transaction.staging_.Add(markers_.MakePart(transaction.markers)));
  if (transaction.staging_.targets().empty()) return {};
  TRY(transaction.staging_.Sync());
  CommitRecord record{.id = transaction.id_,
                      .staging = transaction.staging_,
                      .destinations = TRY(Resolve(transaction.staging_))};

  const std::set<TableId> tables = TablesOf(record.staging);
  if (transaction.read_before) {
    turns_.Take(tables, nullptr, [&](auto) {
      std::unique_lock lock(mutex_);
      fenced_.insert_range(tables);
      ++fence_count_;
      lock.unlock();
      for (const auto& bucket : record.Buckets()) record.fences.push_back(bucket->Fence());
      record.outcome = CheckUnchanged(record, transaction.read_before);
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

void Transactions::CommitTogether(const std::set<TableId>& tables,
                                  std::span<CommitRecord* const> records) {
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

Status Transactions::WriteRecords(std::span<CommitRecord* const> records) {
  const auto commits = TRY(buckets_.FindAny(kCommitBucket));
  const auto table = commits->table();
  const Timestamp now = storage_.clock.Now();
  BatchBuilder batch(table->format, SIZE_MAX);
  for (CommitRecord* record : records) {
    record->time = now;
    TRY(batch.Add(ChangeType::kAppend, MakeInternalRow(table->format, record->Encode()), {}));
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

Status Transactions::Apply(std::span<CommitRecord* const> records) {
  std::vector<std::shared_ptr<Bucket>> buckets;
  for (CommitRecord* record : records) {
    buckets.append_range(record->Buckets());
    TRY(record->Apply([&] { return committer_.CommitNow(buckets).transform(make_room_); }));
  }
  return committer_.CommitNow(std::move(buckets)).transform(make_room_);
}

void Transactions::Forget(const CommitRecord& record) {
  if (record.staging.has_file()) std::ignore = storage_.disk.Remove(record.staging.path());
  const std::scoped_lock lock(mutex_);
  unfinished_.erase(record.id);
}

Status Transactions::CommitMarkers(std::vector<Marker> markers) {
  const auto transaction = TRY(Begin());
  transaction->markers = std::move(markers);
  // Letting go frees space, so a full disk does not stop it.
  transaction->prepared_ = true;
  return Commit(*transaction);
}

Status Transactions::Prepare(Transaction& transaction, Timestamp expiry) {
  TRY(storage_.gate.Admit(transaction.staging_.bytes()));
  TRY(transaction.staging_.Sync());
  TRY(Resolve(transaction.staging_));
  std::string stored = NewValue(kPreparedVersion);
  transaction.staging_.Encode(stored);
  transaction.markers.emplace_back(PreparedKey(transaction.id_), std::move(stored), expiry);
  transaction.keep_file_ = true;
  return CommitMarkers(std::exchange(transaction.markers, {}));
}

Result<std::unique_ptr<Transaction>> Transactions::Resume(int64_t id) {
  {
    const std::scoped_lock lock(mutex_);
    if (unfinished_.contains(id) || !open_.insert(id).second)
      return Fail(Errc::kBusy, "transaction {} is being written or committed", id);
  }
  auto transaction = std::make_unique<Transaction>(*this, id);
  transaction->prepared_ = transaction->keep_file_ = true;
  const std::optional<std::string> stored = TRY(markers_.Find(PreparedKey(id)));
  if (!stored) return nullptr;
  TRY(ReadValue("a prepared transaction", kPreparedVersion, *stored,
                [&](ByteReader& in) { transaction->staging_.Decode(in); }));
  return transaction;
}

Status Transactions::Abort(Transaction& transaction) {
  transaction.markers.push_back({PreparedKey(transaction.id_)});
  TRY(CommitMarkers(std::exchange(transaction.markers, {})));
  transaction.keep_file_ = false;
  return {};
}

Status Transactions::CheckNotStalled(const std::set<TableId>& tables) const {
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

Status Transactions::Between(std::vector<TableId> tables, const std::function<Status()>& cut) {
  if (tables.empty()) return cut();
  const std::set<TableId> all(std::from_range, tables);
  Status status;
  turns_.Take(all, nullptr, [&](auto) { status = CheckNotStalled(all).and_then(cut); });
  return status;
}

bool Transactions::Fenced(TableId table) const {
  const std::scoped_lock lock(mutex_);
  return fenced_.contains(table);
}

Timestamp Transactions::Settle() {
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
  if (settled <= settled_ ||
      markers_.Set(std::array{Marker{kSettledKey, value}}, storage_.clock.Now())) {
    settled_ = std::max(settled, settled_);
    settled_time_ = time;
  }
  return settled_time_;
}

Status Transactions::Finish() {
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

Status Transactions::Sweep(const std::stop_token& stop) {
  TRY(markers_.FindExpired(storage_.clock.Now(), stop, [&](std::span<const Marker> expired) {
    return CommitMarkers({std::from_range, expired});
  }));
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
