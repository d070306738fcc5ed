#include "table/snapshots.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <ranges>
#include <set>

#include "catalog/stored_value.h"
#include "keys/snapshot_files.h"

namespace freshet {
namespace {

constexpr uint32_t kSnapshotVersion = 1;
constexpr auto kRootKey = "snapshots";
constexpr auto kSnapshotPrefix = "snapshot/";
// A snapshot is a whole copy. One of more rows than this waits until a quarter as many have
// changed.
constexpr int64_t kSmallBucketRows = 100'000;

std::string Key(int64_t id) { return fmt::format("{}{:020}", kSnapshotPrefix, id); }
std::string Name(StorageId bucket, int64_t id) {
  return fmt::format("{}-{}-{}", bucket.owner, bucket.bucket, id);
}

bool KeepsTombstones(const Bucket& bucket) {
  return !bucket.table()->info->options.sequence_column.empty();
}

// Servers may share the folder, so each has a part of its own.
uint64_t NewPart() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>()(random);
}

std::string EncodeRoot(uint64_t part, int64_t next_id) {
  std::string root = NewValue(kSnapshotVersion);
  Put<uint64_t>(root, part);
  Put<int64_t>(root, next_id);
  return root;
}

Status DecodeRoot(std::string_view root, uint64_t& part, int64_t& next_id) {
  return ReadValue("the list of snapshots", kSnapshotVersion, root, [&](ByteReader& in) {
    part = in.Get<uint64_t>();
    next_id = in.Get<int64_t>();
  });
}

}  // namespace

Status Snapshots::Disown(MetaStore::Entries& meta) {
  std::erase_if(meta, [](const auto& entry) { return entry.first.starts_with(kSnapshotPrefix); });
  for (auto& [key, value] : meta) {
    if (key != kRootKey) continue;
    uint64_t part = 0;
    int64_t next_id = 0;
    TRY(DecodeRoot(value, part, next_id));
    value = EncodeRoot(NewPart(), next_id);
  }
  return {};
}

Status Snapshots::Load() {
  TRY(leases_.Load());
  part_ = NewPart();
  for (const auto& [key, value] : TRY(storage_.meta->Scan(kRootKey)))
    TRY(DecodeRoot(value, part_, next_id_));
  const Settings& settings = storage_.settings;
  std::error_code ignored;
  const std::string folder = settings.snapshot_dir.value_or(settings.data_dir + "/snapshots");
  root_ = (std::filesystem::absolute(folder, ignored) / fmt::format("kv-{:016x}", part_))
              .lexically_normal();

  const MutexLock lock(mutex_);
  const std::vector<std::string> present = TRY(storage_.disk.List(root_));
  for (const auto& [key, value] : TRY(storage_.meta->Scan(kSnapshotPrefix))) {
    StorageId bucket;
    Snapshot snapshot;
    TRY(ReadValue("a snapshot's record", kSnapshotVersion, value, [&](ByteReader& in) {
      bucket = {in.Get<int64_t>(), in.Get<int32_t>()};
      snapshot = {in.Get<int64_t>(), {in.Get<Offset>(), in.Get<int64_t>()}, in.Get<Timestamp>()};
    }));
    if (std::ranges::binary_search(present, Name(bucket, snapshot.id))) {
      snapshots_[bucket].push_back(snapshot);
    } else {
      spdlog::warn("the snapshot {} is missing", Folder(bucket, snapshot.id));
      lost_.push_back({key});
    }
  }
  return {};
}

std::vector<Snapshots::Snapshot> Snapshots::Of(StorageId bucket) const {
  const MutexLock lock(mutex_);
  const auto found = snapshots_.find(bucket);
  return found == snapshots_.end() ? std::vector<Snapshot>() : found->second;
}

std::string Snapshots::Folder(StorageId bucket, int64_t id) const {
  return root_ + "/" + Name(bucket, id);
}

int64_t Snapshots::OfferedId(const Snapshot& snapshot) const {
  return storage_.replicated ? std::to_underlying(snapshot.state.end) : snapshot.id;
}

Snapshots::Offers Snapshots::OffersOf(StorageId bucket) const {
  Offers offers;
  for (const Snapshot& snapshot : Of(bucket))
    offers.emplace_back(OfferedId(snapshot), snapshot.state, Folder(bucket, snapshot.id));
  return offers;
}

std::map<StorageId, Offset> Snapshots::LeasedOffsets() const {
  std::map<StorageId, Offset> leased;
  if (!storage_.replicated) return leased;
  for (const auto& [bucket, id] : leases_.AllNumbers()) {
    const StorageId current = storage_.catalog->InCurrentGeneration(bucket).storage();
    Offset& first = leased.try_emplace(current, Offset{id}).first->second;
    first = std::min(first, Offset{id});
  }
  return leased;
}

Offset Snapshots::Needed(StorageId bucket, const std::map<StorageId, Offset>& leased) const {
  const std::vector<Snapshot> own = Of(bucket);
  const Offset oldest = own.empty() ? Offset{} : own.front().state.end;
  return leased.contains(bucket) ? std::min(oldest, leased.at(bucket)) : oldest;
}

Status Snapshots::Forget(StorageId bucket) {
  const MutexLock lock(mutex_);
  if (!snapshots_.contains(bucket)) return {};
  std::vector<MetaStore::Change> changes;
  for (const Snapshot& snapshot : snapshots_.at(bucket)) changes.push_back({Key(snapshot.id)});
  TRY(storage_.meta->Commit(changes));
  snapshots_.erase(bucket);
  return {};
}

Status Snapshots::RestoreIfLost(StorageId bucket) {
  const std::vector<Snapshot> all = Of(bucket);
  if (all.empty() || TRY(storage_.keys->StateOf(bucket))) return {};
  Status restored;
  for (const Snapshot& snapshot : all | std::views::reverse) {
    restored = Restore(bucket, snapshot);
    if (restored) return {};
    // They would be ahead of the rows of an older snapshot, or of the log's start.
    TRY(storage_.keys->Drop(TombstonesOf(bucket)));
  }
  return restored;
}

// The rows come last, as they are what tells the next start that the bucket is not lost.
Status Snapshots::Restore(StorageId bucket, const Snapshot& snapshot) {
  const std::string folder = Folder(bucket, snapshot.id);
  if (KeepsTombstones(*TRY(buckets_.FindAny(*buckets_.Identify(bucket)))))
    TRY(RestoreTombstones(*storage_.keys, folder, TombstonesOf(bucket), snapshot.state.end));
  return RestoreSnapshot(*storage_.keys, folder, bucket, snapshot.state);
}

Status Snapshots::Refresh(const std::stop_token& stop) {
  Status all;
  for (const std::shared_ptr<Bucket>& bucket : buckets_.All()) {
    if (stop.stop_requested()) return {};
    if (!storage_.settings.take_snapshots || !bucket->keyed() || IsInternal(bucket->id()) ||
        !bucket->CheckOnline() || bucket->progress().lacks_keys)
      continue;
    if (const Status taken = Take(*bucket, stop); all) all = taken;
  }
  TRY(leases_.RemoveExpired());
  TRY(Retire());
  TRY(Sweep());
  return stop.stop_requested() ? Status() : all;
}

bool Snapshots::IsDue(Bucket& bucket, const KeyStore::State& stored) const {
  const std::vector<Snapshot> all = Of(bucket.id().storage());
  // The keys could not be restored from a snapshot that lacks its tombstones.
  if (!all.empty() && KeepsTombstones(bucket) &&
      HasTombstones(storage_.disk, Folder(bucket.id().storage(), all.back().id)) == false)
    return true;
  const int64_t changes = stored.end - (all.empty() ? Offset{} : all.back().state.end);
  if (changes <= 0) return false;
  if (all.empty() || stored.rows < kSmallBucketRows || changes >= stored.rows / 4) return true;
  // An old snapshot keeps the log from expiring.
  const std::optional<Millis> ttl = bucket.table()->info->options.log_ttl;
  return ttl && storage_.clock.Now() - all.back().taken >= *ttl / 4;
}

Status Snapshots::Take(Bucket& bucket, const std::stop_token& stop) {
  const StorageId id = bucket.id().storage();
  // Both are stored together, so the tombstones are those of the rows unless a checkpoint has come
  // between two readings of the rows.
  std::unique_ptr<KeyStore::Reader> rows;
  std::unique_ptr<KeyStore::Reader> tombstones;
  do {
    rows = TRY(storage_.keys->Read(id));
    if (KeepsTombstones(bucket)) tombstones = TRY(storage_.keys->Read(TombstonesOf(id)));
  } while (tombstones && TRY(storage_.keys->Read(id))->state().end != rows->state().end);
  if (!IsDue(bucket, rows->state())) return {};
  TRY(storage_.gate.Admit(0));
  const Snapshot snapshot{next_id_++, rows->state(), storage_.clock.Now()};
  // First, so that a restart can find what a crash leaves.
  TRY(storage_.meta->Commit({{kRootKey, EncodeRoot(part_, next_id_)}}));
  const std::string folder = Folder(id, snapshot.id);
  Disk& disk = storage_.disk;
  TRY(disk.CreateDirectories(folder));
  TRY(WriteSnapshot(*storage_.keys, disk, *rows, folder, stop));
  if (tombstones) TRY(WriteTombstones(*storage_.keys, *tombstones, folder, stop));
  // Its own name, and that of this server's part.
  std::filesystem::path named = folder;
  for (int level = 0; level < 3; ++level, named = named.parent_path())
    TRY(disk.SyncDirectory(named));
  // That of the folder that holds the part, unless it is in one that this user may not open.
  std::ignore = disk.SyncDirectory(named);

  std::string record = NewValue(kSnapshotVersion);
  Put<int64_t>(record, id.owner);
  Put<int32_t>(record, id.bucket);
  Put<int64_t>(record, snapshot.id);
  Put<Offset>(record, snapshot.state.end);
  Put<int64_t>(record, snapshot.state.rows);
  Put<Timestamp>(record, snapshot.taken);
  const MutexLock lock(mutex_);
  // It may have been dropped or erased meanwhile.
  if (!bucket.CheckOnline()) return {};
  TRY(storage_.meta->Commit({{Key(snapshot.id), record}}));
  snapshots_[id].push_back(snapshot);
  return {};
}

Status Snapshots::Retire() {
  // Held throughout, so that no lease is given on a snapshot that is on its way out.
  const MutexLock lock(mutex_);
  std::set<std::pair<StorageId, int64_t>> leased;
  for (const auto& [bucket, id] : leases_.AllNumbers())
    leased.emplace(storage_.catalog->InCurrentGeneration(bucket).storage(), id);
  std::map<StorageId, std::vector<Snapshot>> kept;
  std::vector<MetaStore::Change> changes = lost_;
  for (const auto& [bucket, all] : snapshots_) {
    const bool exists = buckets_.Identify(bucket).has_value();
    for (size_t i = 0; i < all.size(); ++i) {
      if (exists && (i + storage_.settings.retained_snapshots >= all.size() ||
                     leased.contains({bucket, OfferedId(all[i])}))) {
        kept[bucket].push_back(all[i]);
      } else {
        changes.push_back({Key(all[i].id)});
      }
    }
  }
  if (!changes.empty()) TRY(storage_.meta->Commit(changes));
  snapshots_ = std::move(kept);
  lost_.clear();
  return {};
}

Status Snapshots::Sweep() {
  std::set<std::string> known;
  MutexLock lock(mutex_);
  for (const auto& [bucket, all] : snapshots_) {
    for (const Snapshot& snapshot : all) known.insert(Name(bucket, snapshot.id));
  }
  lock.Unlock();
  for (const std::string& name : TRY(storage_.disk.List(root_))) {
    if (!known.contains(name)) TRY(storage_.disk.Remove(root_ + "/" + name));
  }
  return {};
}

Result<Ledger::Numbers> Snapshots::Lease(const std::string& name, Millis duration,
                                         const Ledger::Numbers& snapshots,
                                         const std::map<BucketId, Offers>& elsewhere) {
  const MutexLock lock(mutex_);
  Ledger::Numbers missing;
  TRY(leases_.Update(name, [&](std::optional<Ledger::Entry>& lease) REQUIRES(mutex_) {
    if (!lease) lease.emplace();
    lease->expiry = leases_.ExpiryAfter(duration);
    for (const auto& [named, id] : snapshots) {
      const BucketId bucket = storage_.catalog->InCurrentGeneration(named);
      const auto found = snapshots_.find(bucket.storage());
      const bool exists =
          (elsewhere.contains(bucket) &&
           std::ranges::contains(elsewhere.at(bucket), id, &Offer::id)) ||
          (found != snapshots_.end() &&
           std::ranges::contains(found->second, id, std::bind_front(&Snapshots::OfferedId, this)));
      (exists ? lease->numbers : missing)[named] = id;
    }
    return Status();
  }));
  return missing;
}

}  // namespace freshet
