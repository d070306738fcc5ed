#pragma once

#include "cli/http_client.h"

namespace freshet {

struct ClusterOptions {
  std::string method = "GET";
  std::string path;  // Below /v1/cluster.
  bool json = false;
  bool await_rebalance = false;
};

// Makes the request, and prints the cluster's state.
Status RunClusterCommand(const ServerOptions& server, const ClusterOptions& options);

}  // namespace freshet
