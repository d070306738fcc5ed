#include "backup/check.h"

#include <ranges>

#include "backup/shadow_disk.h"
#include "rowset/rowset_disk.h"
#include "table/local_store.h"
#include "table/recovery.h"
#include "upgrade/column_ids.h"

namespace freshet::backup {
namespace {

constexpr size_t kCheckOpenFiles = 64;

class Checker {
 public:
  Checker(const std::string& data_dir, Disk& disk, rocksdb::Env& env, KnownSound known)
      : settings_{.data_dir = data_dir, .max_open_log_files = kCheckOpenFiles},
        disk_(NewShadowDisk(disk)),
        env_(env),
        known_(std::move(known)),
        storage_(settings_, *disk_, clock_),
        buckets_(storage_) {}

  CheckReport Run() && {
    if (!Note("the catalog", OpenCatalog())) return std::move(report_);
    Note("the logs", CheckLogs());
    Note("the key store", CheckKeys());
    Note("the rowsets", CheckRowsets());
    return std::move(report_);
  }

 private:
  bool Note(std::string_view what, const Status& status) {
    if (!status) report_.problems.push_back(fmt::format("{}: {}", what, status.error().message));
    return status.has_value();
  }

  [[nodiscard]] bool IsKnown(const std::string& path) const { return known_ && known_(path); }

  // A cluster's node has no catalog.
  [[nodiscard]] bool Exists(StorageId id) const {
    return !storage_.catalog || buckets_.Identify(id);
  }

  // Null for the node's own logs, and without a catalog.
  [[nodiscard]] std::shared_ptr<const TableInfo> TableOf(StorageId id) const {
    const std::optional<BucketId> bucket = storage_.catalog ? buckets_.Identify(id) : std::nullopt;
    return !bucket || IsInternal(*bucket) ? nullptr : *storage_.catalog->GetTable(bucket->table);
  }

  [[nodiscard]] std::string NameOf(StorageId id) const {
    const auto table = TableOf(id);
    return table ? fmt::format("bucket {} of table {}", id.bucket, table->path)
                 : fmt::format("log {}/{}", id.owner, id.bucket);
  }

  Status OpenCatalog() {
    storage_.meta =
        TRY(upgrade::MigratedCopy(*TRY(ReadRocksMetaStore(env_, settings_.data_dir + "/meta"))));
    entries_ = TRY(storage_.meta->Scan(""));
    if (std::ranges::contains(entries_ | std::views::keys, LocalStore::kClusterKey)) return {};
    storage_.shared = ShareWithNobody(*storage_.meta);
    storage_.catalog = TRY(Catalog::Open(*storage_.shared, clock_, settings_));
    return {};
  }

  Status CheckLogs() {
    for (const auto& [id, record] :
         TRY(FindLogs(storage_, [&](StorageId id) { return Exists(id); })).buckets) {
      if (Exists(id) && !Note(NameOf(id), CheckLog(id, record))) damaged_.insert(id);
    }
    logs_known_ = true;
    return {};
  }

  // Where the first segment starts that has to be read.
  Result<Offset> FirstUnknown(StorageId id, OffsetRange log) {
    Offset first = log.end;
    for (const FileId& file : TRY(storage_.files.ListFiles(id))) {
      if (!IsKnown(storage_.files.Path(file))) first = std::min(first, file.segment);
    }
    return std::max(first, log.begin);
  }

  Status CheckLog(StorageId id, const Checkpointer::Record& record) {
    BucketLog log(storage_.files, id, settings_.segment_bytes);
    TRY(log.Recover(record.log_state, record.synced));
    for (Offset next = TRY(FirstUnknown(id, {log.start(), log.end()})); next < log.end();) {
      const Offset first = next;
      for (LogReader reader = TRY(log.OpenReader(next, Annotations::kRead)); TRY(reader.Next());
           next = reader.header().end())
        TRY(reader.ReadChecked());
      if (next == first) return Fail(Errc::kDamaged, "the log has no batch at offset {}", next);
    }
    logs_[id] = {log.start(), log.end()};
    ++report_.logs;
    report_.offsets += log.end() - log.start();
    return {};
  }

  // A clone that is under way leaves gaps in a cluster's node.
  [[nodiscard]] Status CheckView(StorageId id, Offset end, bool replayed) const {
    if (!logs_known_ || damaged_.contains(id) || !storage_.catalog) return {};
    const OffsetRange log = logs_.contains(id) ? logs_.at(id) : OffsetRange();
    if (end <= log.end && (!replayed || end >= log.begin)) return {};
    return Fail(Errc::kDamaged, "they end at offset {}, but the log runs from {} to {}", end,
                log.begin, log.end);
  }

  [[nodiscard]] bool IsKeyed(StorageId id) const {
    const auto table = TableOf(id);
    return table ? table->keyed() : id == kMarkerBucket.storage();
  }

  Status CheckKeys() {
    const auto keys = TRY(KeyStore::OpenToRead(env_, settings_.data_dir + "/keys"));
    TRY(keys->Verify());
    // A partial check does not read the store a second time to count its rows.
    if (known_) return {};
    for (const StorageId id : logs_ | std::views::keys)
      Note("the keys of " + NameOf(id), CheckKeysOf(*keys, id));
    return {};
  }

  Status CheckKeysOf(KeyStore& keys, StorageId id) {
    const auto rows = TRY(keys.Read(id));
    int64_t count = 0;
    for (; TRY(rows->Peek()); rows->Next()) ++count;
    if (count != rows->state().rows)
      return Fail(Errc::kDamaged, "there are {}, not {}", count, rows->state().rows);
    if (id != kMarkerBucket.storage()) report_.keys += count;
    return CheckView(id, rows->state().end, IsKeyed(id));
  }

  Status CheckRowsets() {
    RowsetDisk disk(*disk_);
    for (const Rowset& rowset : TRY(DecodeRowsets(disk, settings_.data_dir, entries_))) {
      if (!Exists(rowset.meta.bucket)) continue;
      disk.Advise(rowset.meta.id, "a server repairs it if the rows are elsewhere");
      if (!Note("the rowsets of " + NameOf(rowset.meta.bucket), CheckRowset(rowset)))
        report_.with_damaged_rowsets.push_back(rowset.meta.bucket);
      ++report_.rowsets;
    }
    return {};
  }

  [[nodiscard]] Status CheckRowset(const Rowset& rowset) const {
    // A folder that no server of this version has opened has no checksum files yet.
    if (!rowset.meta.checksummed) {
      TRY(rowset.Decode(*disk_));
    } else if (!IsKnown(rowset.files->folder() + "/" + rowset.meta.id)) {
      TRY(rowset.Verify());
    }
    return CheckView(rowset.meta.bucket, rowset.meta.version.end, false);
  }

  const Settings settings_;
  const SystemClock clock_;
  const std::unique_ptr<Disk> disk_;
  rocksdb::Env& env_;
  const KnownSound known_;
  Storage storage_;
  BucketMap buckets_;
  MetaStore::Entries entries_;
  std::map<StorageId, OffsetRange> logs_;  // Those that are sound.
  std::set<StorageId> damaged_;
  bool logs_known_ = false;
  CheckReport report_;
};

}  // namespace

Result<CheckReport> CheckFolder(const std::string& data_dir, Disk& disk, rocksdb::Env& env,
                                const KnownSound& known) {
  TRY(LocalStore::CheckRestored(data_dir, disk));
  const std::vector<std::string> names = TRY(disk.List(data_dir));
  if (!std::ranges::contains(names, "meta"))
    return Fail(Errc::kFileMissing, "{} is not a Freshet data folder: it has no meta/", data_dir);
  // No server has a folder that lacks the file, or that cannot be written.
  const Result<std::shared_ptr<File>> lock =
      std::ranges::contains(names, "lock") ? disk.Lock(data_dir + "/lock") : nullptr;
  if (!lock && lock.error().code == Errc::kInUse)
    return Fail(Errc::kInUse, "a server has {} open; stop it first", data_dir);
  return Checker(data_dir, disk, env, known).Run();
}

}  // namespace freshet::backup
