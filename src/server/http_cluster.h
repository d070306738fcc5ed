#pragma once

#include "server/call.h"
#include "server/http_exchange.h"

namespace freshet {

// The routes below /v1/cluster. Each replies with the cluster's state, unless it fails.
class ClusterRoutes {
 public:
  ClusterRoutes(Service& service, const Identity& who, HttpExchange& exchange)
      : service_(service), who_(who), exchange_(exchange) {}

  Status Show();
  Status Rebalance();
  Status Drain(const std::string& server);
  Status Restore(const std::string& server);
  Status Forget(const std::string& server);
  Status AcceptLoss();

 private:
  Result<cluster::Cluster*> Find(Operation operation);

  Service& service_;
  const Identity& who_;
  HttpExchange& exchange_;
};

}  // namespace freshet
