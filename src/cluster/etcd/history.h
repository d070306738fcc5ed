#pragma once

#include "base/json.h"
#include "cluster/etcd/client.h"

// How a node tells that etcd has been restored from a snapshot, and lacks changes that it has seen.
//
// etcd's revision cannot tell, as it may since have passed the old one. So each node sets a key of
// its own, its stamp, with every change that it makes. A stamp that is older in etcd than in a
// node's copy proves that a change is lost, whatever other nodes and programs have written since.
namespace freshet::cluster {

// Of all that the cluster keeps in etcd, but for the shared store's values, which have their own.
constexpr int64_t kClusterVersion = 2;
constexpr auto kFoundingKey = "cluster";
constexpr auto kStampPrefix = "stamp/";
// The keys of recoveries that are under way, and the records of those that are complete.
constexpr auto kRecoveryPrefix = "recovery/";
constexpr auto kRecoveredPrefix = "recovered/";

EtcdEntries ByKey(std::vector<Etcd::Entry> entries);
std::vector<Etcd::Entry> Under(const EtcdEntries& entries, const std::string& prefix);

// The value of kFoundingKey. Empty if there is no cluster.
Result<Json> ParseFounding(const std::optional<std::string>& value);
// Whether both have a cluster, and it is the same.
Result<bool> IsSameCluster(const EtcdEntries& one, const EtcdEntries& other);

// Which changes a copy of the cluster's keys has seen. It is a vector clock.
struct History {
  using Stamps = std::map<std::string, int64_t>;  // The revision of each.

  static History Of(const EtcdEntries& entries);

  // Whether it has seen all that those stamps, which are of its own generation, stand for.
  [[nodiscard]] bool Includes(const Stamps& others) const;
  // Whether it has seen a change that `other` lacks.
  [[nodiscard]] bool IsAheadOf(const History& other) const;
  // The keys below it are those of this generation's recovery. While there are any, nobody serves.
  [[nodiscard]] std::string recovery_prefix() const;
  // That key is there once this generation has ended, and holds its last stamps.
  [[nodiscard]] std::string recovered_key() const;
  // Sets a key of this generation's recovery, unless that is complete.
  [[nodiscard]] Etcd::Transaction SetRecoveryKey(std::string_view name, std::string value) const;

  // The number of recoveries. Each starts the stamps anew, as it writes with other revisions.
  int64_t generation = 0;
  Stamps stamps;
};

}  // namespace freshet::cluster
