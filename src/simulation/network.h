#pragma once

#include <list>
#include <set>

#include "cluster/peer/channel.h"
#include "simulation/scheduler.h"

namespace freshet::simulation {

// The links between the servers, and to etcd. As with TCP, what is sent over a link that is down
// arrives once it is up again.
class Network {
 public:
  // It stands where a server's id does.
  static constexpr ServerId kEtcd = -2;
  // Returns false if nothing listens.
  using Listener = std::function<bool(cluster::Incoming)>;

  // It refers to the network.
  std::unique_ptr<cluster::Transport> TransportOf(ServerId server);
  void Listen(ServerId server, Listener listener) { listeners_[server] = std::move(listener); }

  static Time Latency();
  // Returns whether the link came to be up before the deadline.
  bool AwaitLink(ServerId one, ServerId other, Time deadline);
  // A link is down until it has been mended as often as it has been cut.
  void Cut(ServerId one, ServerId other) { cuts_.insert(std::minmax(one, other)); }
  void Mend(ServerId one, ServerId other);
  // Has the server's connections fail at both ends from that time on.
  void Reset(ServerId server, Time time);

 private:
  struct Connection;
  class End;
  class Dialer;

  [[nodiscard]] bool IsUp(ServerId one, ServerId other) const {
    return !cuts_.contains(std::minmax(one, other));
  }

  std::map<ServerId, Listener> listeners_;
  std::multiset<std::pair<ServerId, ServerId>> cuts_;
  std::list<std::weak_ptr<Connection>> connections_;
};

}  // namespace freshet::simulation
