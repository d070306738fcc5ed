#pragma once

#include "base/mutex.h"
#include "cluster/etcd/client.h"

namespace freshet::cluster {

// The cluster's keys as this node last saw them, on its own disk. An etcd that has been restored
// from a snapshot gets its later changes back from there. Thread-safe.
class SavedCopy {
 public:
  // `env` outlives it.
  static Result<std::unique_ptr<SavedCopy>> Open(rocksdb::Env& env, const std::string& directory);

  // The key that this node sets with each of its changes.
  [[nodiscard]] const std::string& stamp() const { return stamp_; }
  Result<EtcdEntries> Load();

  // These store their changes durably. If the disk refuses, the node goes on, as the other nodes
  // have copies too, and the next call tries again.
  Status ReplaceAll(const EtcdEntries& entries);
  void Apply(const EtcdEntries& changes);
  // Fails while there are changes that cannot be stored.
  Status Flush();

 private:
  explicit SavedCopy(std::unique_ptr<MetaStore> store) : store_(std::move(store)) {}

  const std::unique_ptr<MetaStore> store_;
  std::string stamp_;
  Mutex mutex_;
  std::map<std::string, std::optional<std::string>> unsaved_ GUARDED_BY(mutex_);
};

}  // namespace freshet::cluster
