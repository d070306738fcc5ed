#pragma once

#include "cluster/etcd/client.h"
#include "simulation/network.h"

namespace freshet::simulation {

// The cluster's metadata store: linearizable, with revisions, watches and leases. A request or its
// reply is lost while the link to it is down.
class SimEtcd {
 public:
  // The network outlives it.
  explicit SimEtcd(Network& network) : network_(network) {}

  // It refers to the store.
  std::unique_ptr<cluster::Etcd> ClientOf(ServerId server);

 private:
  using Etcd = cluster::Etcd;
  class Client;
  struct Grant {
    Time duration;
    Time expiry;
  };

  [[nodiscard]] Etcd::Entry Find(const std::string& key) const;
  [[nodiscard]] bool Holds(const Etcd::Transaction& transaction) const;
  // In one revision.
  void Apply(std::span<const Etcd::Transaction* const> transactions);
  Result<int64_t> Commit(std::span<const Etcd::Transaction> transactions,
                         const Etcd::Transaction& envelope);
  int64_t NewLease(Time duration);
  void Revoke(int64_t lease);

  Network& network_;
  Process process_{"etcd"};
  int64_t revision_ = 1;
  cluster::EtcdEntries entries_;
  std::map<int64_t, std::vector<Etcd::Entry>> changes_;  // By the revision.
  int64_t last_lease_ = 0;
  std::map<int64_t, Grant> leases_;
  std::map<std::string, int64_t> leases_of_keys_;
};

}  // namespace freshet::simulation
