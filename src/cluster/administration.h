#pragma once

#include "cluster/planning.h"

namespace freshet::cluster {

// What operators do to a cluster, through any of its nodes. Thread-safe.
class Administration {
 public:
  // The arguments outlive it.
  Administration(Mirror& mirror, const CurrentLayout& layout, const Catalog& catalog)
      : mirror_(mirror), layout_(layout), catalog_(catalog) {}

  // A tagged server leads nothing that another can. One that is permanently offline gets no new
  // replicas, and a rebalance empties it. Each changes all of the servers or none.
  Status AddTag(const Servers& servers, Tag tag);
  Status RemoveTag(const Servers& servers, std::optional<Tag> tag);
  // Tags it as permanently offline and starts a rebalance, or does neither.
  Status Drain(ServerId id, const std::set<Goal>& goals);
  // Returns its id.
  Result<std::string> StartRebalance(const std::set<Goal>& goals);
  // The last one, which may be null. With an id, it must be that one.
  [[nodiscard]] Result<std::shared_ptr<const Rebalance>> FindRebalance(const std::string& id) const;
  // Moves that are done stay so.
  Status CancelRebalance(const std::string& id);
  // Of one that has stopped and has no replicas.
  Status ForgetServer(ServerId id);
  // For each bucket whose in-sync replicas have all lost their disks or are on servers that have
  // stopped, elects the running replica that was in sync last. What only those had is lost.
  Status ElectUnclean();

 private:
  // Commits what `plan` makes of the newest layout, until one of those is applied.
  Status Change(const std::function<Result<std::vector<Etcd::Transaction>>(const Layout&)>& plan);
  Status Retag(const Servers& servers, const std::function<Result<Tag>(ServerId, Tag)>& retag);

  Mirror& mirror_;
  const CurrentLayout& layout_;
  const Catalog& catalog_;
};

}  // namespace freshet::cluster
