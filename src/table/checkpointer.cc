#include "table/checkpointer.h"

#include <algorithm>
#include <array>

#include "base/bytes.h"

namespace freshet {
namespace {

constexpr uint32_t kCheckpointVersion = 1;
constexpr std::string_view kJournalKey = "checkpoint/journal";
constexpr std::string_view kBuckets = "checkpoint/bucket/";

std::string OwnerPrefix(int64_t owner) {
  std::string key(kBuckets);
  PutBigEndian<int64_t>(key, owner);
  return key;
}

MetaStore::Change Encode(StorageId id, Offset synced, std::string_view log_state) {
  MetaStore::Change change{OwnerPrefix(id.owner), ""};
  PutBigEndian<int32_t>(change.key, id.bucket);
  Put<uint32_t>(*change.value, kCheckpointVersion);
  Put<Offset>(*change.value, synced);
  change.value->append(log_state);
  return change;
}

Result<ByteReader> OpenValue(std::string_view value) {
  ByteReader in(value);
  TRY(CheckFormatVersion("the checkpoint", in.Get<uint32_t>(), kCheckpointVersion));
  return in;
}

}  // namespace

std::optional<StorageId> Checkpointer::BucketOfKey(std::string_view key) {
  if (!key.starts_with(kBuckets)) return std::nullopt;
  ByteReader name(key.substr(kBuckets.size()));
  return StorageId{std::byteswap(name.Get<int64_t>()), std::byteswap(name.Get<int32_t>())};
}

Result<Checkpointer::Stored> Checkpointer::Load(MetaStore& meta) {
  Stored stored;
  for (const auto& [key, value] : TRY(meta.Scan(kJournalKey))) {
    stored.first_journal = TRY(OpenValue(value)).Get<uint64_t>();
  }
  for (const auto& [key, value] : TRY(meta.Scan(kBuckets))) {
    ByteReader in = TRY(OpenValue(value));
    stored.buckets[*BucketOfKey(key)] = {in.Get<Offset>(), std::string(in.rest())};
  }
  return stored;
}

MetaStore::Change Checkpointer::ChangeOf(StorageId id, const Record& record) {
  return Encode(id, record.synced, record.log_state);
}

void Checkpointer::Keep(StorageId id, const Record& record) {
  const MutexLock lock(running_);
  kept_.push_back(ChangeOf(id, record));
}

Status Checkpointer::Run() {
  const MutexLock lock(running_);
  return Store(true);
}

Status Checkpointer::Cut(const std::function<Buckets()>& change) {
  const MutexLock lock(running_);
  Committer::Paused paused = committer_.Pause();
  const Buckets cut = change();
  paused = {};
  if (cut.empty()) return {};
  const auto finish = [&] REQUIRES(running_) -> Status {
    // Until this is stored, the journal and the last checkpoint need the bytes that are to go.
    TRY(Store(false));
    for (const std::shared_ptr<Bucket>& bucket : cut) {
      const LogChanges changes = TRY(bucket->replica().TrimFiles());
      TRY(SyncInPlace(storage_, std::array{BucketChanges{bucket.get(), &changes}}));
      bucket->replica().EndCutting();
    }
    return {};
  };
  return finish().transform_error([&](const Error& error) { return storage_.gate.Close(error); });
}

Status Checkpointer::Erase(const Buckets& replicas) {
  const MutexLock lock(running_);
  committer_.Pause();
  for (const std::shared_ptr<Bucket>& replica : replicas) {
    TRY(replica->upkeep().RemoveFiles());
    const std::string key = Encode(replica->id().storage(), {}, {}).key;
    std::erase_if(kept_, [&](const MetaStore::Change& kept) { return kept.key == key; });
    kept_.push_back({key});
  }
  // Neither their files nor the journal's copies may come back among those of their successors.
  TRY(storage_.disk.SyncEverything(storage_.settings.data_dir));
  TRY(Store(false));
  for (const std::shared_ptr<Bucket>& replica : replicas) buckets_.Forget(replica->id().storage());
  return {};
}

Status Checkpointer::Store(bool with_keys) {
  TRY(storage_.gate.CheckOpen());
  // All that the older files hold was appended before now, so the parts below cover it.
  const uint64_t first_journal = storage_.journal.Rotate();
  const uint64_t covered_bytes = with_keys ? storage_.counters.uncheckpointed_bytes.load() : 0;

  std::vector<Part> parts;
  const Status keys_stored = StoreKeys(parts, with_keys);
  const Status stored = keys_stored ? StoreLogs(parts, first_journal) : keys_stored;
  for (const Part& part : parts) {
    part.bucket->upkeep().EndCheckpoint(part.checkpoint, keys_stored.has_value(),
                                        stored.has_value());
  }
  if (!stored && stored.error().code == Errc::kIo) storage_.gate.Close(stored.error());
  TRY(stored);
  storage_.counters.uncheckpointed_bytes -= covered_bytes;
  ++storage_.counters.checkpoints;

  for (const Part& part : parts) {
    for (const FileId& file : part.checkpoint.log.expired) TRY(storage_.files.Remove(file));
  }
  return storage_.journal.RemoveBefore(first_journal);
}

Status Checkpointer::StoreKeys(std::vector<Part>& parts, bool with_keys) {
  for (std::shared_ptr<Bucket>& bucket : buckets_.All()) {
    if (auto checkpoint = TRY(bucket->upkeep().BeginCheckpoint(with_keys))) {
      parts.push_back({std::move(bucket), *std::move(checkpoint)});
    }
  }
  std::vector<BucketChanges> changes;
  std::vector<KeyStore::Delta> deltas;
  for (const Part& part : parts) {
    changes.push_back({part.bucket.get(), &part.checkpoint.log.changes});
    deltas.append_range(part.checkpoint.keys);
  }
  std::ranges::sort(deltas, {}, [](const KeyStore::Delta& delta) {
    return std::pair(delta.bucket.owner, static_cast<uint32_t>(delta.bucket.bucket));
  });
  // The logs go first, so that the keys never get ahead of them.
  TRY(SyncInPlace(storage_, changes));
  return storage_.keys->Store(deltas);
}

Status Checkpointer::StoreLogs(const std::vector<Part>& parts, uint64_t first_journal) {
  std::vector<MetaStore::Change> changes = kept_;
  for (const Part& part : parts) {
    changes.push_back(Encode(part.bucket->id().storage(), Offset{}, part.checkpoint.log.state));
  }
  if (changes.empty()) return {};
  std::string journal;
  Put<uint32_t>(journal, kCheckpointVersion);
  Put<uint64_t>(journal, first_journal);
  changes.push_back({std::string(kJournalKey), journal});
  TRY(storage_.meta->Commit(changes));
  kept_.clear();
  return {};
}

Status Checkpointer::RemoveDropped() {
  const MutexLock lock(running_);
  std::vector<int64_t> owners = TRY(storage_.files.ListOwners());
  // A folder that this catalog never knew is not ours to remove.
  std::erase_if(owners, [&](int64_t owner) {
    return !storage_.catalog->WasIssued(owner) || buckets_.Identify({owner, 0});
  });
  if (owners.empty()) return {};
  buckets_.ForgetDropped();
  // The logs go first, as that needs no free space. The owner's folder goes last: while it is
  // there, a restart knows that there is more to remove.
  for (const int64_t owner : owners) TRY(storage_.files.RemoveLogs(owner));
  std::vector<MetaStore::Change> changes;
  for (const int64_t owner : owners) {
    TRY(storage_.keys->Drop(owner));
    for (const auto& [key, value] : TRY(storage_.meta->Scan(OwnerPrefix(owner)))) {
      changes.push_back({key});
    }
  }
  TRY(storage_.meta->Commit(changes));
  for (const int64_t owner : owners) TRY(storage_.files.RemoveOwner(owner));
  return {};
}

}  // namespace freshet
