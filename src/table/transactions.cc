#include "table/transactions.h"

#include <ranges>

#include "base/background.h"
#include "table/commit_record.h"
#include "table/key_locator.h"

namespace freshet {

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

Result<std::unique_ptr<Transaction>> Transactions::Begin() {
  // An annotation has 0 for no transaction.
  const int64_t id = TRY(storage_.catalog->NewWriterId()) + 1;
  const std::scoped_lock lock(mutex_);
  open_.insert(id);
  return std::make_unique<Transaction>(*this, id);
}

Status Transactions::Commit(Transaction& transaction) {
  constexpr int kCommitTries = 5;
  const std::vector<Marker> markers = transaction.markers;
  for (int tries = 1;; ++tries, transaction.markers = markers) {
    Status committed = TryToCommit(transaction);
    if (committed || committed.error().code != Errc::kPartitionMissing) return committed;
    if (tries == kCommitTries) return Fail(Errc::kBusy, "{}", committed.error().message);
  }
}

Status Transactions::CommitMarkers(std::vector<Marker> markers, std::vector<Marker> expected) {
  const auto transaction = TRY(Begin());
  transaction->markers = std::move(markers);
  transaction->expected = std::move(expected);
  return Commit(*transaction);
}

Marker Transactions::Unclaim(std::string_view job) { return {fmt::format("claim/{}", job)}; }

Result<std::vector<Marker>> Transactions::Claim(std::string_view job) {
  if (!storage_.settings.clustered()) return {};
  std::vector claim{Unclaim(job)};
  claim.front().value = fmt::to_string(TRY(storage_.catalog->NewWriterId()));
  TRY(CommitMarkers(claim));
  return claim;
}

Result<std::vector<BucketId>> Transactions::Locate(std::span<const Target> targets) {
  constexpr Millis kExpiryPause(20);
  const auto is_open = [&](const BucketId& id) {
    return !id.partition || storage_.catalog->CheckOpen(*id.partition).has_value();
  };
  for (Millis left = std::chrono::minutes(1); left > Millis(); left -= kExpiryPause) {
    Result<std::vector<BucketId>> buckets = LocateOnce(targets);
    if (buckets ? std::ranges::all_of(*buckets, is_open)
                : buckets.error().code != Errc::kPartitionMissing)
      return buckets;
    Sleep(kExpiryPause, {});
  }
  return Fail(Errc::kBusy, "a partition keeps expiring or being dropped");
}

Result<std::vector<BucketId>> Transactions::LocateOnce(std::span<const Target> targets) {
  Catalog& catalog = *storage_.catalog;
  std::map<TableId, std::set<std::string>> missing;
  for (const Target& target : targets) {
    if (target.merge != MergeMode::kVerbatim) TRY(AwaitKeysInPlace(catalog, target.table));
    if (!target.partition.empty() && !catalog.GetPartition(target.table, target.partition))
      missing[target.table].insert(target.partition);
  }
  for (const auto& [id, names] : missing) {
    const auto table = TRY(catalog.GetTable(id));
    const int32_t most = storage_.settings.max_partition_count;
    if (std::cmp_greater(TRY(catalog.CountPartitions(id)) + names.size(), most)) {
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
      TRY(catalog.CreatePartition(id, spec, IfExists::kIgnore));
    }
  }

  std::vector<BucketId> buckets;
  for (const Target& target : targets) {
    BucketId& id = buckets.emplace_back(target.table, std::nullopt, target.bucket);
    if (!target.partition.empty())
      id.partition = TRY(catalog.GetPartition(target.table, target.partition)).id;
  }
  return buckets;
}

Status CheckStillOpen(const Catalog& catalog, const BucketId& bucket) {
  if (!bucket.partition || catalog.CheckKept(*bucket.partition, {})) return {};
  return Fail(Errc::kPartitionMissing, "the partition with id {} has just expired or been dropped",
              *bucket.partition);
}

Status CheckUnchanged(Bucket& bucket, std::string_view batch, Offset read_before) {
  std::vector<std::string_view> keys;
  for (KvBatchReader reader = TRY(KvBatchReader::Open(batch)); !reader.done();)
    keys.push_back(reader.Next().key);
  const std::shared_ptr<const Table> table = bucket.table();
  return bucket.VisitLatest(keys, [&](size_t, const KeyEntry* row) -> Status {
    if (row != nullptr && row->offset() < read_before) return {};
    return Fail(Errc::kConflict, "other writers keep changing the same rows of table {}",
                table->info->path);
  });
}

}  // namespace freshet
