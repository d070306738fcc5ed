#pragma once

#include "cluster/administration.h"
#include "cluster/clone/clones.h"
#include "cluster/health.h"

namespace freshet::cluster {

// This server as a node of a cluster. Thread-safe, but for Join() and Leave().
class Cluster {
 public:
  // Waits for etcd, recovers that if it has been restored, enrols the data folder and recovers it.
  // The arguments outlive it.
  static Result<std::unique_ptr<Cluster>> Open(const Settings& settings, Disk& disk,
                                               rocksdb::Env& env, const Clock& clock,
                                               const std::function<bool()>& interrupted);
  ~Cluster();

  Node& node() { return *node_; }
  Administration& administration();
  [[nodiscard]] std::shared_ptr<const Layout> layout() const { return layout_.Get(); }

  // Becomes a member, at where the listeners of the settings are bound. Call it before the others.
  Status Join(std::span<const Address> bound);
  // Hands over what it leads, and leaves the in-sync sets, as far as others can stand in.
  void HandOver();
  // Ends its session and its threads. Call it once no request is being served.
  void Leave();

  // RED without a lease, as what it knows of the others may then be of any age.
  [[nodiscard]] Health health() const;
  // How each replica last caught up, as far as the nodes answer.
  std::vector<Clone> ListClones();
  // Takes over the socket of another node.
  void AcceptPeer(int socket);
  // Fails with the reason unless it has a lease.
  [[nodiscard]] Status CheckMember() const;

 private:
  struct Parts;

  Cluster(const Settings& settings, std::shared_ptr<Mirror> mirror);
  // Waits a while for new buckets to be placed, and for all members to know what this one knows.
  void Spread();

  const Settings& settings_;
  const std::shared_ptr<Mirror> mirror_;
  CurrentLayout layout_;
  std::shared_ptr<class EtcdStore> store_;
  std::string secret_;
  std::unique_ptr<Node> node_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace freshet::cluster
