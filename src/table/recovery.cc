#include "table/recovery.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace freshet {

Result<Checkpointer::Stored> FindLogs(Storage& storage,
                                      const std::function<bool(StorageId)>& wanted) {
  Checkpointer::Stored stored = TRY(Checkpointer::Load(*storage.meta));
  const Journal::Floors floors =
      TRY(storage.journal.Replay(stored.first_journal, storage.files, wanted));
  for (const auto& [id, synced] : floors) {
    Offset& known = stored.buckets[id].synced;
    known = std::max(known, synced);
  }
  for (const int64_t owner : TRY(storage.files.ListOwners())) {
    if (storage.catalog && !storage.catalog->WasIssued(owner)) {
      return Fail(Errc::kDamaged,
                  "{0}/log/{1} holds a table that the catalog in {0}/meta does not know; restore "
                  "the catalog, or move the log away",
                  storage.settings.data_dir, owner);
    }
    for (const StorageId id : TRY(storage.files.ListLogs(owner))) stored.buckets.try_emplace(id);
  }
  return stored;
}

Result<Checkpointer::Buckets> RecoverBuckets(Storage& storage, BucketMap& buckets,
                                             Checkpointer& checkpointer, Snapshots& snapshots) {
  const Checkpointer::Stored stored =
      TRY(FindLogs(storage, [&](StorageId id) { return buckets.Identify(id).has_value(); }));
  Checkpointer::Buckets damaged;
  const auto set_aside = [&](const std::shared_ptr<Bucket>& bucket, const Error& error) -> Status {
    if (error.code != Errc::kDamaged && error.code != Errc::kFileMissing) {
      return std::unexpected(error);
    }
    const Error why = Fail(Errc::kDamaged, "bucket {} of table {} is offline: {}",
                           bucket->id().index, bucket->table()->info->path, error.message)
                          .error();
    spdlog::error("{}", why.message);
    damaged.emplace_back(bucket)->upkeep().TakeOffline(why);
    const StorageId id = bucket->id().storage();
    checkpointer.Keep(id, stored.buckets.at(id));
    return {};
  };
  for (const auto& [id, record] : stored.buckets) {
    const std::optional<BucketId> known = buckets.Identify(id);
    const std::shared_ptr<Bucket> bucket =
        known ? buckets.FindAny(*known).value_or(nullptr) : nullptr;
    if (!bucket) continue;
    // The log may yet have all of the rows.
    if (const Status restored = snapshots.RestoreIfLost(id); !restored)
      spdlog::warn("{}", restored.error().message);
    if (const Status status = bucket->upkeep().RecoverLog(record.log_state, record.synced);
        !status) {
      TRY(set_aside(bucket, status.error()));
    }
  }
  // What was found may have been only in the page cache, and what was trimmed must not come back.
  if (!stored.buckets.empty()) TRY(storage.disk.SyncEverything(storage.settings.data_dir));

  const auto all = buckets.All();
  for (const std::shared_ptr<Bucket>& bucket : all) {
    for (Result<bool> done = false; !done.value_or(true);) {
      done = bucket->upkeep().ReplayKeys();
      if (!done) TRY(set_aside(bucket, done.error()));
      if (storage.rows.unstored.HasRoomFor(storage.rows.unstored.limit() / 4)) continue;
      TRY(checkpointer.Run());
      for (const std::shared_ptr<Bucket>& each : all) each->upkeep().EvictRows({});
    }
  }
  return damaged;
}

}  // namespace freshet
