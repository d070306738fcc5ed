#include "table/node.h"

#include <filesystem>
#include <ranges>

#include "base/background.h"
#include "table/any_bucket.h"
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

Status Node::CheckRestored(const std::string& data_dir, Disk& disk) {
  if (!std::ranges::contains(TRY(disk.List(data_dir)), kRestoringFile)) return {};
  return Fail(Errc::kInUse, "the restore into {} is not complete; let it end, or run it again",
              data_dir);
}

Result<std::shared_ptr<File>> Node::LockFolder(const Settings& settings, Disk& disk) {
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

Result<std::unique_ptr<Node>> Node::Open(const Settings& settings, Disk& disk, rocksdb::Env& env,
                                         const Clock& clock, std::shared_ptr<SharedStore> shared) {
  std::unique_ptr<Node> node(new Node(settings, disk, clock));
  Storage& storage = node->storage_;
  const std::string& root = settings.data_dir;
  storage.lock = TRY(LockFolder(settings, disk));
  storage.meta = TRY(OpenRocksMetaStore(env, root + "/meta"));
  if (!shared && !TRY(storage.meta->Scan(kClusterKey)).empty())
    return Fail(Errc::kInvalidConfig, "{} belongs to a cluster; set cluster.etcd.endpoints", root);
  storage.shared = shared ? std::move(shared) : ShareWithNobody(*storage.meta);
  storage.catalog = TRY(Catalog::Open(*storage.shared, clock, settings));
  storage.crashes = std::make_unique<JobCrashes>(*storage.shared);
  TRY(storage.crashes->Load());
  storage.keys = TRY(KeyStore::Open(env, root + "/keys", storage.budget.blocks()));
  TRY(node->access_.emplace(*storage.shared, settings).Load());
  TRY(node->cluster_settings_.emplace(*storage.shared, storage.live).Load());
  TRY(node->producer_offsets_.emplace(*storage.shared, clock, "producer").Load());
  TRY(node->snapshots_.emplace(storage, node->buckets_).Load());
  node->damaged_ =
      TRY(RecoverBuckets(storage, node->buckets_, node->checkpointer_, *node->snapshots_));
  TRY(node->rowsets_.Load());
  if (settings.clustered()) {
    for (const std::shared_ptr<Bucket>& bucket : node->buckets_.All())
      bucket->AssumeCommitted(node->rowsets_.Of(bucket->id().storage())->span().end);
  } else {
    TRY(node->transactions_.Recover());
  }
  return node;
}

void Node::StartBackground() {
  commit_thread_ = std::jthread([this](const std::stop_token& stop) { committer_.Run(stop); });
  maintenance_thread_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      Maintain();
      std::unique_lock lock(waking_);
      wake_.wait_for(lock, stop, kTick, [&] { return std::exchange(woken_, false); });
    }
  });
  snapshot_thread_ =
      std::jthread([this](const std::stop_token& stop) { TakeSnapshotsUntil(stop); });
  rowset_thread_ = std::jthread([this](const std::stop_token& stop) { TendUntil(stop); });
}

void Node::TakeSnapshotsUntil(const std::stop_token& stop) {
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
void Node::TendUntil(const std::stop_token& stop) {
  LowerPriority();
  std::unique_ptr<MemoryCharge> borrowed;
  for (Timestamp last_sweep; !stop.stop_requested();) {
    EraseReplicas();
    const Result<bool> worked = rowset_builder_.Run(stop);
    background_errors_.Report(kRowsetWork, worked.transform([](bool) {}));
    background_errors_.Report("work on rowsets or rollups", rowset_builder_.CheckCrashes());
    if (!worked.value_or(true) && rowset_builder_.lag() == 0) {
      borrowed.reset();
    } else if (!borrowed) {
      borrowed = row_keeper_.Borrow(kRowsetFixedBytes + 4 * storage_.budget.rowset_buffer());
    }
    if (!peers_ && HasPassed(storage_.settings.label_retention / kSweepsForLabel, last_sweep,
                             storage_.clock.Now())) {
      background_errors_.Report("removing expired labels", transactions_.Sweep(stop));
      last_sweep = storage_.clock.Now();
    }
    timespec cpu{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);
    storage_.counters.rowset_cpu_nanos = cpu.tv_sec * std::nano::den + cpu.tv_nsec;
    if (!worked.value_or(false))
      Sleep(worked ? std::min(kRetryTime, storage_.settings.rowset_interval) : kRetryTime, stop);
  }
}

void Node::StopBackground() {
  rowset_thread_ = {};
  snapshot_thread_ = {};
  maintenance_thread_ = {};
  commit_thread_ = {};
}

Status Node::Stop() {
  StopBackground();
  committer_.CommitGroup();
  transactions().Settle();
  return checkpointer_.Run();
}

void Node::Wake() {
  const std::scoped_lock lock(waking_);
  woken_ = true;
  wake_.notify_one();
}

void Node::NoteDrop() {
  buckets_.ForgetDropped();
  drops_pending_ = true;
  Wake();
}

void Node::Erase(std::shared_ptr<Bucket> replica, Error why) {
  const std::scoped_lock lock(erasing_);
  const StorageId id = replica->id().storage();
  // It may have gone since the caller found it.
  if (to_erase_.contains(id) || buckets_.FindAny(replica->id()) != replica) return;
  replica->TakeOffline(std::move(why));
  to_erase_[id] = std::move(replica);
}

void Node::EraseReplicas() {
  std::unique_lock lock(erasing_);
  const Checkpointer::Buckets replicas(std::from_range, to_erase_ | std::views::values);
  lock.unlock();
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
  lock.lock();
  for (const std::shared_ptr<Bucket>& replica : replicas) to_erase_.erase(replica->id().storage());
}

void Node::RollPartitions(const TablePath& path) {
  const auto table = catalog().GetTable(path);
  const std::string work = fmt::format("updating the partitions of {}", path);
  if (!table || !(*table)->options.auto_partition.enabled) {
    background_errors_.Report(work, {});
    return;
  }
  const TieringOptions& tiering = (*table)->options.tiering;
  const auto release = [&](PartitionId partition) -> std::optional<int64_t> {
    const Result<std::vector<std::shared_ptr<BucketReader>>> buckets =
        BucketsOfPartition(*this, partition);
    if (!buckets) return std::nullopt;
    int64_t longest = 0;
    bool in_lake = tiering.enabled;
    bool untiered = false;
    for (const auto& bucket : *buckets) {
      const Result<OffsetRange> log = bucket->Bounds();
      if (!log || Unread(bucket->id()) < log->end) return std::nullopt;
      longest = std::max(longest, log->end - Offset{});
      in_lake = in_lake || (!tiering.id.empty() && bucket->tiered() > Offset{});
      untiered = untiered || bucket->tiered() < log->end;
    }
    if (!in_lake || longest == 0) return 0;
    // Late writes need a keyed table's rows here, and queries must not find older ones in the lake.
    const bool needed =
        (*table)->keyed() ? untiered || !tiering.freeze : untiered && tiering.enabled;
    return needed ? std::nullopt : std::optional(longest);
  };
  const auto drain = [&] {
    // A write that has found its partition open is in the log by then, or is not acknowledged.
    Sleep(Catalog::kDrainTime, {});
    return transactions().Between({(*table)->id}, [] { return Status(); });
  };
  background_errors_.Report(work, catalog().RollPartitions(**table, release, drain), (*table)->id);
  NoteDrop();
}

Status Node::PrepareCapture(const Bucket& bucket) {
  // If it fails, the rows are copied after all.
  if (TRY(bucket.UnstoredBytes()) > storage_.rows.all.limit() / 200) std::ignore = Checkpoint();
  return {};
}

Result<std::unique_ptr<RowCursor>> Node::Capture(Bucket& bucket) {
  TRY(PrepareCapture(bucket));
  return bucket.Capture();
}

void Node::SetUnread(std::function<Offset(const BucketId&)> unread) {
  const std::scoped_lock lock(asking_unread_);
  unread_ = std::move(unread);
}

Offset Node::Unread(const BucketId& bucket) {
  const std::scoped_lock lock(asking_unread_);
  return unread_ ? unread_(bucket) : Offset{INT64_MAX};
}

void Node::Expire() {
  // Recovery looks in the logs for the parts of transactions that it does not know to be finished.
  const auto [records, now] = transactions().Settle();
  const std::map<StorageId, Offset> leased = snapshots_->LeasedOffsets();
  for (const std::shared_ptr<Bucket>& bucket : buckets_.All()) {
    Offset needed = bucket->id() == kCommitBucket ? records : Offset{INT64_MAX};
    if (!IsInternal(bucket->id()))
      needed = std::min(rowset_builder_.Needed(*bucket), Unread(bucket->id()));
    if (!IsInternal(bucket->id()) && bucket->keyed())
      needed = std::min(needed, snapshots_->Needed(bucket->id().storage(), leased));
    bucket->Expire(now, needed);
  }
  background_errors_.Report("removing producers' expired offsets",
                            producer_offsets_->RemoveExpired());
}

Status Node::CheckHealth() {
  TRY(storage_.gate.Admit(0));
  const std::vector<Error> damage = Damage();
  return damage.empty() ? Status() : std::unexpected(damage.front());
}

std::vector<Error> Node::Damage() {
  std::vector<Error> damage;
  for (const std::shared_ptr<Bucket>& bucket : damaged_) {
    if (const Status online = bucket->CheckOnline();
        !online && buckets_.FindAny(bucket->id()) == bucket)
      damage.push_back(online.error());
  }
  return damage;
}

void Node::Maintain() {
  const Settings& settings = storage_.settings;
  const Timestamp now = storage_.clock.Now();
  storage_.gate.Remeasure();
  if (HasPassed(kIdleFileTime, last_closing_, now)) {
    storage_.files.CloseIdle();
    cursors_.CloseIdle();
    storage_.keys->LimitCompaction(storage_.live.Get()->compaction_rate);
    last_closing_ = now;
  }
  // In a cluster that can wait for other nodes, so another thread does it.
  if (!peers_ && HasPassed(settings.auto_partition_interval, last_rolling_, now)) {
    for (const auto& table : catalog().AllTables()) RollPartitions(table->path);
    last_rolling_ = now;
  }
  if (drops_pending_.exchange(false)) {
    const Status removed = checkpointer_.RemoveDropped();
    if (!removed) drops_pending_ = true;
    background_errors_.Report("removing dropped tables", removed);
  }
  if (!peers_) background_errors_.Report("finishing transactions", transactions_.Finish());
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
  transactions().Settle();
  const Status stored = checkpointer_.Run();
  checkpoint_wanted_ = checkpoints_failing_ = !stored;
  last_checkpoint_ = storage_.clock.Now();
  background_errors_.Report("the checkpoint", stored);
}

}  // namespace freshet
