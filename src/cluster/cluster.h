#pragma once

#include "base/mutex.h"
#include "cluster/administration.h"
#include "cluster/clone/clones.h"
#include "cluster/health.h"
#include "cluster/peer/channel.h"
#include "cluster/remote/cluster_disk.h"

namespace freshet::cluster {

// What a node runs on, and a simulation replaces. The references outlive the node.
struct Platform {
  Disk& disk;
  rocksdb::Env& env;  // RocksDB's view of the disk.
  const Clock& clock;
  Transport& transport;
  std::unique_ptr<Etcd> etcd;
};

// This server as a node of a cluster. Thread-safe, but for Join() and Leave().
class Cluster {
 public:
  // Waits for etcd, recovers that if it has been restored, and enrols the data folder. The
  // settings outlive it.
  static Result<std::unique_ptr<Cluster>> Open(const Settings& settings, Platform platform,
                                               const std::function<bool()>& interrupted);
  ~Cluster();

  // What this server's node is opened with.
  Topology& topology();
  [[nodiscard]] std::shared_ptr<SharedStore> shared_store() const;

  Administration& administration();
  [[nodiscard]] std::shared_ptr<const Layout> layout() const { return layout_.Get(); }

  // Uses these parts of the node while what it returns exists. The calls below need that.
  [[nodiscard]] std::shared_ptr<const void> Attach(LocalStore& store, Peers& peers,
                                                   ClusterDisk& disk);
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
  void AcceptPeer(Incoming incoming);
  // Fails with the reason unless it has a lease.
  [[nodiscard]] Status CheckMember() const;

 private:
  struct Identity;
  struct Parts;

  Cluster(const Settings& settings, Transport& transport, std::shared_ptr<Mirror> mirror);
  // Waits a while for new buckets to be placed, and for all members to know what this one knows.
  // It does nothing before Join() or after Leave().
  void Spread();
  // Returns once no Spread() is under way.
  void NoteJoined(bool joined);

  const Settings& settings_;
  Transport& transport_;
  const std::shared_ptr<Mirror> mirror_;
  CurrentLayout layout_;
  SharedMutex spreading_;
  bool joined_ GUARDED_BY(spreading_) = false;
  std::shared_ptr<class EtcdStore> store_;
  std::unique_ptr<Identity> identity_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace freshet::cluster
