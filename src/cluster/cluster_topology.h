#pragma once

#include "base/mutex.h"
#include "cluster/membership.h"
#include "cluster/peer/channel.h"
#include "cluster/topology.h"

namespace freshet::cluster {

// The topology that etcd describes, with channels to the other members.
class ClusterTopology final : public Topology {
 public:
  // The arguments outlive it.
  ClusterTopology(Mirror& mirror, const CurrentLayout& layout, const Membership& membership,
                  Transport& transport, const Credentials& credentials)
      : mirror_(mirror),
        layout_(layout),
        membership_(membership),
        transport_(transport),
        credentials_(credentials) {}

  [[nodiscard]] ServerId self() const override { return credentials_.server; }
  [[nodiscard]] Servers Members() const override;
  [[nodiscard]] bool IsAnyDown() const override;
  [[nodiscard]] Status CheckMember() const override { return membership_.Check(); }
  [[nodiscard]] ServerId OwnerOf(std::string_view job) const override;

  [[nodiscard]] Replicas ReplicasOf(StorageId bucket) const override;
  [[nodiscard]] std::vector<BucketId> Leaderless(TableId table) const override;
  [[nodiscard]] std::vector<BucketId> CommitLogs() const override;

  std::unique_ptr<PeerConnection> Connect(ServerId server, std::stop_token stop) override;

 private:
  class Connection;

  Mirror& mirror_;
  const CurrentLayout& layout_;
  const Membership& membership_;
  Transport& transport_;
  const Credentials& credentials_;
  Mutex mutex_;
  // By the server, with the session that each was made in.
  std::map<ServerId, std::vector<std::pair<int64_t, std::unique_ptr<Channel>>>> idle_
      GUARDED_BY(mutex_);
};

}  // namespace freshet::cluster
