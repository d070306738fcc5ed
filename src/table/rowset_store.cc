#include "table/rowset_store.h"

#include <spdlog/spdlog.h>

#include <ranges>
#include <set>

#include "base/random.h"
#include "rowset/checksummed_file.h"

namespace freshet {
namespace {

constexpr std::string_view kRowsetPrefix = "rowset/";

std::string Key(const Rowset& rowset) { return fmt::format("{}{}", kRowsetPrefix, rowset.meta.id); }

std::string RowsetRoot(const std::string& data_dir) { return data_dir + "/rowsets"; }

Rowset Attach(Disk& disk, const std::string& root, RowsetMeta meta) {
  auto files = std::make_shared<RowsetFiles>(
      disk, fmt::format("{}/{}/{}", root, meta.bucket.owner, meta.id), ParquetFormat());
  return {std::move(meta), std::move(files)};
}

}  // namespace

Result<std::vector<Rowset>> DecodeRowsets(Disk& disk, const std::string& data_dir,
                                          const MetaStore::Entries& entries) {
  std::vector<Rowset> rowsets;
  for (const auto& [key, value] : entries) {
    if (!key.starts_with(kRowsetPrefix)) continue;
    const Rowset& rowset =
        rowsets.emplace_back(Attach(disk, RowsetRoot(data_dir), TRY(DecodeRowset(value))));
    if (rowset.meta.format != rowset.files->format().name()) {
      return Fail(
          Errc::kNewerFormat,
          "rowset {} has the format '{}', which this Freshet does not read; upgrade Freshet",
          rowset.meta.id, rowset.meta.format);
    }
  }
  return rowsets;
}

RowsetStore::RowsetStore(Storage& storage, BucketMap& buckets)
    : storage_(storage),
      buckets_(buckets),
      root_(RowsetRoot(storage.settings.data_dir)),
      disk_(storage.disk) {}

Status RowsetStore::Load() {
  std::map<StorageId, std::vector<Rowset>> found;
  for (Rowset& rowset : TRY(DecodeRowsets(disk_, storage_.settings.data_dir,
                                          TRY(storage_.meta->Scan(kRowsetPrefix))))) {
    if (!rowset.meta.complete() && buckets_.Identify(rowset.meta.bucket)) {
      TRY(rowset.Complete());
      undo_.push_back({Key(rowset), Encode(rowset.meta)});
    }
    if (rowset.meta.damaged)
      disk_.NoteDamage(rowset.meta.id, rowset.files->rows_path() + " has been found damaged");
    found[rowset.meta.bucket].push_back(std::move(rowset));
  }
  const MutexLock lock(mutex_);
  for (const auto& [bucket, rowsets] : found)
    graphs_[bucket] = std::make_shared<VersionGraph>(VersionGraph().With(rowsets, {}));
  return {};
}

std::shared_ptr<const VersionGraph> RowsetStore::Of(StorageId bucket) const {
  static const auto kEmpty = std::make_shared<const VersionGraph>();
  const MutexLock lock(mutex_);
  const auto found = graphs_.find(bucket);
  return found == graphs_.end() ? kEmpty : found->second;
}

Result<Rowset> RowsetStore::New(StorageId bucket) {
  Rowset rowset = Attach(disk_, root_,
                         {.id = RandomHex(),
                          .bucket = bucket,
                          .format = std::string(ParquetFormat().name()),
                          .created = storage_.clock.Now()});
  {
    const MutexLock lock(mutex_);
    retired_.emplace(rowset.meta.id, Retired{rowset.files, rowset.Paths()});
  }
  TRY(storage_.disk.CreateDirectories(Folder(bucket.owner)));
  return rowset;
}

Status RowsetStore::Change(StorageId bucket, const std::vector<Rowset>& put,
                           const std::vector<Rowset>& removed) {
  const auto graph = Of(bucket);
  std::map<std::string_view, const Rowset*> before;
  for (const auto& rowset : graph->all()) before[rowset->meta.id] = rowset.get();
  if (!put.empty()) TRY(storage_.disk.SyncDirectory(Folder(bucket.owner)));
  if (!put.empty() && before.empty()) {
    TRY(storage_.disk.SyncDirectory(root_));
    TRY(storage_.disk.SyncDirectory(storage_.settings.data_dir));
  }

  std::vector<MetaStore::Change> changes = undo_;
  for (const auto* list : {&put, &removed}) {
    for (const Rowset& rowset : *list) {
      const auto old = before.find(rowset.meta.id);
      changes.push_back(
          {Key(rowset), list == &put ? std::optional(Encode(rowset.meta)) : std::nullopt});
      undo_.push_back({Key(rowset), old == before.end()
                                        ? std::nullopt
                                        : std::optional(Encode(old->second->meta))});
    }
  }
  const Status committed = storage_.meta->Commit(changes);
  const MutexLock lock(mutex_);
  // After a failure only the next start can tell whether the new files are needed.
  for (const Rowset& rowset : put) {
    if (!before.contains(rowset.meta.id)) retired_.erase(rowset.meta.id);
  }
  TRY(committed);
  undo_.clear();
  graphs_[bucket] = std::make_shared<VersionGraph>(graph->With(put, removed));
  for (const Rowset& rowset : removed)
    retired_.emplace(rowset.meta.id, Retired{rowset.files, rowset.Paths()});
  for (const Rowset& rowset : put) {
    if (!before.contains(rowset.meta.id)) continue;
    // A companion that has been made again has the path of the one that was retired.
    const std::vector<std::string> kept = rowset.Paths();
    for (auto [entry, end] = retired_.equal_range(rowset.meta.id); entry != end;)
      entry = std::ranges::contains(kept, entry->second.paths.front()) ? retired_.erase(entry)
                                                                       : std::next(entry);
    for (const int64_t rollup : before[rowset.meta.id]->meta.companions | std::views::keys) {
      if (rowset.meta.companions.contains(rollup)) continue;
      // The rowset lives on, so only time tells that no query reads this any more.
      const std::string path = rowset.files->CompanionPath(rollup);
      retired_.emplace(rowset.meta.id,
                       Retired{{},
                               {path, ChecksumPath(path)},
                               storage_.clock.Now() + storage_.settings.query_timeout});
    }
  }
  return {};
}

Status RowsetStore::RemoveStrays() {
  for (const std::string& owner : TRY(storage_.disk.List(root_))) {
    const std::string folder = root_ + "/" + owner;
    const int64_t id = std::strtoll(owner.c_str(), nullptr, 10);
    if (folder != Folder(id) || !storage_.catalog->WasIssued(id)) continue;
    const std::vector<std::string> names = TRY(storage_.disk.List(folder));
    std::set<std::string> known;
    MutexLock lock(mutex_);
    for (auto next = graphs_.lower_bound({id, 0}); next != graphs_.end() && next->first.owner == id;
         ++next) {
      for (const auto& rowset : next->second->all()) known.insert_range(rowset->Paths());
    }
    for (const Retired& retired : retired_ | std::views::values) known.insert_range(retired.paths);
    lock.Unlock();
    if (known.empty() && !buckets_.Identify({id, 0})) TRY(storage_.disk.Remove(folder));
    for (const std::string& name : names) {
      const std::string path = fmt::format("{}/{}", folder, name);
      if (!known.contains(path)) TRY(storage_.disk.Remove(path));
    }
  }
  return {};
}

// A query that holds a replaced rowset can still stumble on it.
void RowsetStore::ForgetDamageOfRemoved() {
  std::map<std::string, Error> removed = disk_.Damaged();
  if (removed.empty()) return;
  const MutexLock lock(mutex_);
  for (const auto& graph : graphs_ | std::views::values) {
    for (const auto& rowset : graph->all()) removed.erase(rowset->meta.id);
  }
  for (const std::string& id : removed | std::views::keys) disk_.ForgetDamage(id);
}

Status RowsetStore::Sweep() {
  if (!strays_removed_ && undo_.empty()) {
    TRY(RemoveStrays());
    strays_removed_ = true;
  }
  MutexLock lock(mutex_);
  const auto stored = graphs_ | std::views::keys | std::ranges::to<std::vector>();
  lock.Unlock();
  for (const StorageId bucket : stored) {
    if (buckets_.Identify(bucket)) continue;
    std::vector<Rowset> all;
    const auto graph = Of(bucket);
    for (const auto& rowset : graph->all()) all.push_back(*rowset);
    TRY(Change(bucket, {}, all));
    const MutexLock erasing(mutex_);
    graphs_.erase(bucket);
  }

  ForgetDamageOfRemoved();

  std::vector<std::string> paths;
  lock.Relock();
  std::erase_if(retired_, [&, now = storage_.clock.Now()](const auto& entry) {
    const bool due = entry.second.readers.expired() && entry.second.not_before <= now;
    if (due) paths.append_range(entry.second.paths);
    return due;
  });
  lock.Unlock();
  for (const std::string& path : paths) {
    if (const Status removed = storage_.disk.Remove(path); !removed) {
      strays_removed_ = false;
      return removed;
    }
  }
  return {};
}

}  // namespace freshet
