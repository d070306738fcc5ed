#include "table/committer.h"

#include <boost/unordered/unordered_flat_set.hpp>

namespace freshet {
namespace {

// Up to this size a copy in the journal costs less than a sync of the log's own files.
constexpr uint64_t kMaxJournaledBytes = 256 << 10;
constexpr uint64_t kMaxFrameBytes = 32 << 20;
// Beyond this many files, one sync of the whole filesystem is quicker.
constexpr size_t kMaxSeparateSyncs = 64;

}  // namespace

Result<uint64_t> SyncInPlace(Storage& storage, std::span<const BucketChanges> all) {
  if (all.empty()) return 0;
  const MutexLock lock(storage.syncing);
  TRY(storage.gate.CheckOpen());
  size_t file_count = 0;
  for (const BucketChanges& one : all) file_count += one.changes->extents.size();

  const auto sync = [&]() -> Result<uint64_t> {
    if (file_count > kMaxSeparateSyncs) {
      TRY(storage.disk.SyncEverything(storage.settings.data_dir));
      return 1;
    }
    std::vector<std::shared_ptr<File>> files;
    for (const auto& [bucket, changes] : all) {
      for (const Extent& extent : changes->extents) {
        auto file = storage.files.Open(extent.file);
        if (!file && !bucket->CheckOnline()) break;
        files.push_back(TRY(std::move(file)));
        files.back()->StartSync();
      }
    }
    for (const std::shared_ptr<File>& file : files) TRY(file->Sync());
    for (const auto& [bucket, changes] : all) {
      if (!changes->new_names) continue;
      const Status named = storage.files.SyncNames(bucket->id().storage());
      if (bucket->CheckOnline()) TRY(named);
    }
    return files.size();
  };
  return sync().transform_error([&](const Error& error) { return storage.gate.Close(error); });
}

void Committer::AfterCommit(std::vector<std::shared_ptr<Bucket>> buckets, Callback done) {
  if (buckets.empty() || storage_.settings.durability == Durability::kOs) {
    done({});
    return;
  }
  Enqueue(std::move(buckets), std::move(done));
  arrived_.notify_one();
}

void Committer::Enqueue(std::vector<std::shared_ptr<Bucket>> buckets, Callback done) {
  const MutexLock lock(mutex_);
  buckets_.append_range(std::move(buckets));
  callbacks_.push_back(std::move(done));
}

Status Committer::CommitNow(std::vector<std::shared_ptr<Bucket>> buckets) {
  Caller own;
  MutexLock lock(mutex_);
  buckets_.append_range(std::move(buckets));
  callbacks_.emplace_back([this, &own](const Status& status) {
    const MutexLock telling(mutex_);
    own.outcome = status;
    callers_.pop_front();
    own.changed.notify_one();
  });
  callers_.push_back(&own);
  own.changed.wait(lock, [&] REQUIRES(mutex_) {
    return own.outcome || (callers_.front() == &own && !grouping_);
  });
  if (own.outcome) return *own.outcome;
  lock.Unlock();
  const MutexLock committing(committing_);
  if (!own.outcome) CommitWaiting();
  return *own.outcome;
}

void Committer::Run(const std::stop_token& stop) {
  const auto wait = [&] {
    MutexLock lock(mutex_);
    return arrived_.wait(lock, stop, [&] REQUIRES(mutex_) { return !callbacks_.empty(); });
  };
  while (wait()) CommitGroup();
}

void Committer::CommitGroup() {
  const MutexLock lock(committing_);
  CommitWaiting();
}

void Committer::CommitWaiting() {
  MutexLock lock(mutex_);
  auto buckets = std::exchange(buckets_, {});
  auto callbacks = std::exchange(callbacks_, {});
  grouping_ = true;
  lock.Unlock();

  const Status status = Sync(std::move(buckets));
  for (Callback& done : callbacks) done(status);
  lock.Relock();
  grouping_ = false;
  if (!callers_.empty()) callers_.front()->changed.notify_one();
}

Status Committer::Sync(std::vector<std::shared_ptr<Bucket>> buckets) {
  TRY(storage_.gate.CheckOpen());
  boost::unordered_flat_set<const Bucket*> seen(buckets.size());
  std::erase_if(buckets, [&](const auto& bucket) { return !seen.insert(bucket.get()).second; });
  std::vector<LogChanges> changes;
  changes.reserve(buckets.size());
  std::vector<BucketChanges> journaled;
  std::vector<BucketChanges> in_place;
  JournalFrame frame;
  for (const std::shared_ptr<Bucket>& bucket : buckets) {
    const LogChanges& unsynced = changes.emplace_back(bucket->upkeep().Unsynced());
    const StorageId id = bucket->id().storage();
    if (unsynced.extents.empty()) {
      // A checkpoint has synced it.
      bucket->upkeep().Commit(unsynced, false);
    } else if (unsynced.bytes() <= kMaxJournaledBytes && frame.bytes().size() < kMaxFrameBytes &&
               frame.AddChanges(storage_.files, id, unsynced)) {
      journaled.push_back({bucket.get(), &unsynced});
    } else {
      // The mark lets recovery tell damage to these bytes from a torn tail.
      frame.AddSynced(id, unsynced.end.point.offset);
      in_place.push_back({bucket.get(), &unsynced});
    }
  }
  if (frame.bytes().empty()) return {};

  storage_.counters.syncs += TRY(SyncInPlace(storage_, in_place));
  if (const Status written = storage_.journal.Append(frame)) {
    ++storage_.counters.syncs;
  } else if (written.error().code == Errc::kDiskFull) {
    storage_.counters.syncs += TRY(SyncInPlace(storage_, journaled));
  } else {
    return std::unexpected(storage_.gate.Close(written.error()));
  }
  for (const BucketChanges& one : in_place) one.bucket->upkeep().Commit(*one.changes, true);
  for (const BucketChanges& one : journaled) one.bucket->upkeep().Commit(*one.changes, false);
  return {};
}

}  // namespace freshet
