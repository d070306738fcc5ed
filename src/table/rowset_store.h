#pragma once

#include <map>

#include "base/mutex.h"
#include "rowset/rowset_disk.h"
#include "rowset/version_graph.h"
#include "table/bucket_map.h"

namespace freshet {

// Every bucket's rowsets: their metadata, and the life of their files. Thread-safe, except that
// calls of Change() and Sweep() must not overlap.
class RowsetStore {
 public:
  // The arguments outlive it.
  RowsetStore(Storage& storage, BucketMap& buckets);
  Status Load();

  // Below it is a folder for each owner.
  [[nodiscard]] const std::string& root() const { return root_; }
  // The disk that their files are on. It knows which of them are damaged.
  RowsetDisk& disk() { return disk_; }
  // Whoever holds it can read all of its rowsets, whatever happens to them meanwhile.
  [[nodiscard]] std::shared_ptr<const VersionGraph> Of(StorageId bucket) const;
  // A rowset with a new id, and no files yet. Unless Change() is given it, its files go when it
  // does.
  Result<Rowset> New(StorageId bucket);
  // Durably, as VersionGraph::With(). The files of `put` have been synced, but not their names.
  Status Change(StorageId bucket, const std::vector<Rowset>& put,
                const std::vector<Rowset>& removed);
  // Forgets the rowsets of dropped tables, and removes the files that nobody needs.
  Status Sweep();

 private:
  struct Retired {
    std::weak_ptr<RowsetFiles> readers;
    std::vector<std::string> paths;
    Timestamp not_before;
  };

  [[nodiscard]] std::string Folder(int64_t owner) const {
    return fmt::format("{}/{}", root_, owner);
  }
  Status RemoveStrays();
  void ForgetDamageOfRemoved();

  Storage& storage_;
  BucketMap& buckets_;
  const std::string root_;
  RowsetDisk disk_;
  // A commit that fails may yet be found after a restart, so the next takes it back.
  std::vector<MetaStore::Change> undo_;
  bool strays_removed_ = false;

  mutable Mutex mutex_;
  std::map<StorageId, std::shared_ptr<const VersionGraph>> graphs_ GUARDED_BY(mutex_);
  std::multimap<std::string, Retired> retired_ GUARDED_BY(mutex_);  // By rowset id.
};

// The rowsets among entries of a data folder's meta store. The disk outlives them.
Result<std::vector<Rowset>> DecodeRowsets(Disk& disk, const std::string& data_dir,
                                          const MetaStore::Entries& entries);

}  // namespace freshet
