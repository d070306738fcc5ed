#include "table/local_store.h"

#include <filesystem>
#include <ranges>

#include "base/background.h"
#include "table/recovery.h"

namespace freshet {
namespace {

using namespace std::chrono_literals;

constexpr Millis kTick = 200ms;
constexpr Millis kQuietTime = 2s;
constexpr Millis kRetryTime = 1s;
constexpr Millis kIdleFileTime = 5s;
constexpr uint64_t kMaxJournalBytes = uint64_t{128} << 20;
// Parquet's code, and the pages of a merge's inputs.
constexpr uint64_t kRowsetFixedBytes = 48 << 20;

// The clock may step back, which must not put work off.
bool HasPassed(Millis interval, Timestamp since, Timestamp now) {
  return now < since || now - since >= interval;
}

// Makes the data folder's own name durable, and the names in it.
Status SyncFolders(Disk& disk, const std::string& data_dir) {
  TRY(disk.SyncDirectory(data_dir));
  std::error_code ignored;
  for (auto path = std::filesystem::absolute(data_dir, ignored); path.has_relative_path();) {
    path = path.parent_path();
    // One that this user may not open was not made here.
    std::ignore = disk.SyncDirectory(path);
  }
  return {};
}

}  // namespace

Status LocalStore::CheckRestored(const std::string& data_dir, Disk& disk) {
  if (!std::ranges::contains(TRY(disk.List(data_dir)), kRestoringFile)) return {};
  return Fail(Errc::kInUse, "the restore into {} is not complete; let it end, or run it again",
              data_dir);
}

Result<std::shared_ptr<File>> LocalStore::LockFolder(const Settings& settings, Disk& disk) {
  const std::string& root = settings.data_dir;
  TRY(disk.CreateDirectories(root));
  TRY(CheckRestored(root, disk));
  std::shared_ptr<File> lock = TRY(disk.Lock(root + "/lock").transform_error([&](Error error) {
    if (error.code == Errc::kInUse) error.message = root + " is in use by another Freshet server";
    return error;
  }));
  for (const char* folder : {"/log", "/journal", "/meta", "/keys", "/staged"}) {
    TRY(disk.CreateDirectories(root + folder));
  }
  TRY(SyncFolders(disk, root));
  return lock;
}

LocalStore::LocalStore(const Settings& settings, Disk& disk, const Clock& clock)
    : storage_(settings, disk, clock),
      background_errors_(storage_),
      buckets_(storage_),
      committer_(storage_),
      checkpointer_(storage_, buckets_, committer_),
      row_keeper_(storage_, buckets_, checkpointer_, [this] { Wake(); }),
      cursors_(clock, storage_.rows.all.limit() / 8),
      rowsets_(storage_, buckets_),
      rowset_builder_(storage_, buckets_, rowsets_,
                      [this](Bucket& bucket) { return Capture(bucket); }) {}

Status LocalStore::Open(rocksdb::Env& env, std::shared_ptr<SharedStore> shared,
                        LakeGate* lake_gate) {
  const Settings& settings = storage_.settings;
  const std::string& root = settings.data_dir;
  storage_.lock = TRY(LockFolder(settings, storage_.disk));
  storage_.meta = TRY(OpenRocksMetaStore(env, root + "/meta"));
  if (!shared && !TRY(storage_.meta->Scan(kClusterKey)).empty())
    return Fail(Errc::kInvalidConfig, "{} belongs to a cluster; set cluster.etcd.endpoints", root);
  storage_.shared = shared ? std::move(shared) : ShareWithNobody(*storage_.meta);
  storage_.catalog = TRY(Catalog::Open(*storage_.shared, storage_.clock, settings, lake_gate));
  storage_.crashes = std::make_unique<JobCrashes>(*storage_.shared);
  TRY(storage_.crashes->Load());
  storage_.keys = TRY(KeyStore::Open(env, root + "/keys", storage_.budget.blocks()));
  TRY(access_.emplace(*storage_.shared, settings).Load());
  TRY(cluster_settings_.emplace(*storage_.shared, storage_.live).Load());
  TRY(producer_offsets_.emplace(*storage_.shared, storage_.clock, "producer").Load());
  TRY(snapshots_.emplace(storage_, buckets_).Load());
  damaged_ = TRY(RecoverBuckets(storage_, buckets_, checkpointer_, *snapshots_));
  TRY(rowsets_.Load());
  for (const std::shared_ptr<Bucket>& bucket : buckets_.All()) {
    if (bucket->replica().follows())
      bucket->replica().AssumeCommitted(rowsets_.Of(bucket->id().storage())->span().end);
  }
  return {};
}

void LocalStore::StartThreads(CompanionMaker* companions) {
  commit_thread_ = std::jthread([this](const std::stop_token& stop) { committer_.Run(stop); });
  maintenance_thread_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      MaintainFiles();
      MutexLock lock(waking_);
      wake_.wait_for(lock, stop, kTick,
                     [&] REQUIRES(waking_) { return std::exchange(woken_, false); });
    }
  });
  snapshot_thread_ =
      std::jthread([this](const std::stop_token& stop) { TakeSnapshotsUntil(stop); });
  rowset_thread_ = std::jthread(
      [this, companions](const std::stop_token& stop) { TendUntil(stop, companions); });
}

void LocalStore::TakeSnapshotsUntil(const std::stop_token& stop) {
  LowerPriority();
  for (Timestamp last; !stop.stop_requested();) {
    if (snapshots_wanted_.exchange(false) ||
        HasPassed(storage_.live.Get()->snapshot_interval, last, storage_.clock.Now())) {
      background_errors_.Report("taking snapshots", snapshots_->Refresh(stop));
      last = storage_.clock.Now();
    }
    Sleep(kTick, stop);
  }
}

// Rowsets, and the other work that may take long and can wait.
void LocalStore::TendUntil(const std::stop_token& stop, CompanionMaker* companions) {
  LowerPriority();
  std::unique_ptr<MemoryCharge> borrowed;
  while (!stop.stop_requested()) {
    EraseReplicas();
    const Result<bool> worked = rowset_builder_.Run(companions, stop);
    background_errors_.Report(kRowsetWork, worked.transform([](bool) {}));
    background_errors_.Report("work on rowsets or rollups",
                              rowset_builder_.CheckCrashes(companions));
    if (!worked.value_or(true) && rowset_builder_.lag() == 0) {
      borrowed.reset();
    } else if (!borrowed) {
      borrowed = row_keeper_.Borrow(kRowsetFixedBytes + 4 * storage_.budget.rowset_buffer());
    }
    timespec cpu{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);
    storage_.counters.rowset_cpu_nanos = cpu.tv_sec * std::nano::den + cpu.tv_nsec;
    if (!worked.value_or(false))
      Sleep(worked ? std::min(kRetryTime, storage_.settings.rowset_interval) : kRetryTime, stop);
  }
}

void LocalStore::StopThreads() {
  rowset_thread_ = {};
  snapshot_thread_ = {};
  maintenance_thread_ = {};
  commit_thread_ = {};
}

Status LocalStore::Close() {
  StopThreads();
  committer_.CommitGroup();
  return checkpointer_.Run();
}

void LocalStore::Wake() {
  const MutexLock lock(waking_);
  woken_ = true;
  wake_.notify_one();
}

void LocalStore::NoteDrop() {
  buckets_.ForgetDropped();
  drops_pending_ = true;
  Wake();
}

void LocalStore::Erase(std::shared_ptr<Bucket> replica, Error why) {
  const MutexLock lock(erasing_);
  const StorageId id = replica->id().storage();
  // It may have gone since the caller found it.
  if (to_erase_.contains(id) || buckets_.FindAny(replica->id()) != replica) return;
  replica->upkeep().TakeOffline(std::move(why));
  to_erase_[id] = std::move(replica);
}

void LocalStore::EraseReplicas() {
  MutexLock lock(erasing_);
  const Checkpointer::Buckets replicas(std::from_range, to_erase_ | std::views::values);
  lock.Unlock();
  if (replicas.empty()) return;
  const auto erase = [&]() -> Status {
    // The views go first, as none may outlive its log.
    for (const std::shared_ptr<Bucket>& replica : replicas) {
      TRY(rowset_builder_.Forget(replica->id().storage()));
      TRY(snapshots_->Forget(replica->id().storage()));
    }
    return checkpointer_.Erase(replicas);
  };
  const Status erased = erase();
  background_errors_.Report("erasing replicas", erased);
  if (!erased) return;
  lock.Relock();
  for (const std::shared_ptr<Bucket>& replica : replicas) to_erase_.erase(replica->id().storage());
}

Status LocalStore::PrepareCapture(const Bucket& bucket) {
  // If it fails, the rows are copied after all.
  if (TRY(bucket.UnstoredBytes()) > storage_.rows.all.limit() / 200) std::ignore = Checkpoint();
  return {};
}

Result<std::unique_ptr<RowCursor>> LocalStore::Capture(Bucket& bucket) {
  TRY(PrepareCapture(bucket));
  return bucket.Capture();
}

void LocalStore::AdvanceHorizon(Horizon horizon) {
  const MutexLock lock(advancing_);
  horizon_ = std::move(horizon);
}

void LocalStore::Expire() {
  MutexLock lock(advancing_);
  auto [records, now] = horizon_;
  lock.Unlock();
  const std::map<StorageId, Offset> leased = snapshots_->LeasedOffsets();
  for (const std::shared_ptr<Bucket>& bucket : buckets_.All()) {
    Offset needed = bucket->keyed() ? Offset{INT64_MAX} : records[bucket->id()];
    if (!IsInternal(bucket->id()))
      needed = std::min(rowset_builder_.Needed(*bucket), log_holds_.FirstHeld(bucket->id()));
    if (!IsInternal(bucket->id()) && bucket->keyed())
      needed = std::min(needed, snapshots_->Needed(bucket->id().storage(), leased));
    bucket->upkeep().Expire(now, needed);
  }
  background_errors_.Report("removing producers' expired offsets",
                            producer_offsets_->RemoveExpired());
}

Status LocalStore::CheckHealth() {
  TRY(storage_.gate.Admit(0));
  const std::vector<Error> damage = Damage();
  return damage.empty() ? Status() : std::unexpected(damage.front());
}

std::vector<Error> LocalStore::Damage() {
  std::vector<Error> damage;
  for (const std::shared_ptr<Bucket>& bucket : damaged_) {
    if (const Status online = bucket->CheckOnline();
        !online && buckets_.FindAny(bucket->id()) == bucket)
      damage.push_back(online.error());
  }
  return damage;
}

void LocalStore::MaintainFiles() {
  const Settings& settings = storage_.settings;
  const Timestamp now = storage_.clock.Now();
  storage_.gate.Remeasure();
  if (HasPassed(kIdleFileTime, last_closing_, now)) {
    storage_.files.CloseIdle();
    cursors_.CloseIdle();
    storage_.keys->LimitCompaction(storage_.live.Get()->compaction_rate);
    last_closing_ = now;
  }
  if (drops_pending_.exchange(false)) {
    const Status removed = checkpointer_.RemoveDropped();
    if (!removed) drops_pending_ = true;
    background_errors_.Report("removing dropped tables", removed);
  }
  if (HasPassed(settings.retention_check_interval, last_expiry_, now)) {
    Expire();
    last_expiry_ = now;
    checkpoint_wanted_ = true;
  }

  const uint64_t bytes = storage_.counters.uncheckpointed_bytes;
  if (std::exchange(last_seen_bytes_, bytes) != bytes) last_write_ = now;
  const bool due = checkpoint_wanted_ || row_keeper_.NeedsCheckpoint() ||
                   bytes >= settings.checkpoint_bytes ||
                   storage_.journal.size() >= kMaxJournalBytes ||
                   (bytes > 0 && (HasPassed(kQuietTime, last_write_, now) ||
                                  HasPassed(settings.checkpoint_interval, last_checkpoint_, now)));
  if (!due || (checkpoints_failing_ && !HasPassed(kRetryTime, last_checkpoint_, now))) return;
  const Status stored = checkpointer_.Run();
  checkpoint_wanted_ = checkpoints_failing_ = !stored;
  last_checkpoint_ = storage_.clock.Now();
  background_errors_.Report("the checkpoint", stored);
}

}  // namespace freshet
