#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <stop_token>

#include "base/settings.h"
#include "catalog/meta_store.h"

namespace freshet::cluster {

constexpr auto kEtcdIsFull =
    "etcd is full (NOSPACE), so the catalog cannot change and no leader can be elected; compact "
    "and "
    "defragment it or raise its quota, and then run `etcdctl alarm disarm`";

// The keys of one cluster in etcd, without their common prefix. Thread-safe.
//
// A call goes to one endpoint, and its failure has later ones go to the next. It is kBusy if it may
// pass, and then a change may have been made or not. It is kDiskFull if etcd is full, and then a
// change may have been made too.
class Etcd {
 public:
  struct Entry {
    std::string key;
    std::optional<std::string> value;  // None if it has been removed.
    int64_t created = 0;               // Revisions.
    int64_t modified = 0;
  };
  struct Snapshot {
    std::vector<Entry> entries;
    int64_t revision = 0;
  };
  // That a key was created, or last modified, at a revision. A missing key has 0 for both.
  struct Condition {
    enum class Field : uint8_t { kCreated, kModified, kModifiedSince };

    std::string key;
    Field field = Field::kModified;
    int64_t revision = 0;
  };
  // Its keys are distinct, and one of its changes is sure to change something.
  struct Transaction {
    void Add(const Transaction& other) {
      conditions.append_range(other.conditions);
      changes.append_range(other.changes);
    }

    std::vector<Condition> conditions;
    std::vector<MetaStore::Change> changes;
    int64_t lease = 0;  // With which the keys that it puts go.
  };

  // It connects when first called.
  static Result<std::unique_ptr<Etcd>> Open(const Settings& settings);
  virtual ~Etcd() = default;

  virtual Result<Snapshot> Load() = 0;
  virtual Result<Entry> Get(const std::string& key) = 0;
  // Applies each transaction whose conditions hold. Returns the revision of the last, or 0 if none.
  // The changes of `envelope` go with them. Unless its conditions hold, it fails with kConflict.
  virtual Result<int64_t> Commit(std::span<const Transaction> transactions,
                                 const Transaction& envelope) = 0;
  // Gives `absorb` the changes after a revision, until it fails, the connection does, or the watch
  // is stopped. Fails with kOffsetOutOfRange if etcd no longer has them.
  virtual Status Watch(int64_t after, const std::stop_token& stop,
                       const std::function<Status(Snapshot)>& absorb) = 0;

  // Returns its id. It lasts at least that long.
  virtual Result<int64_t> Grant(Millis duration) = 0;
  // False if it has expired.
  virtual Result<bool> Renew(int64_t lease, Millis timeout) = 0;
  virtual Status Revoke(int64_t lease) = 0;

  // Whether its NOSPACE alarm is raised.
  virtual Result<bool> IsFull() = 0;
};

// By key.
using EtcdEntries = std::map<std::string, Etcd::Entry>;

}  // namespace freshet::cluster
