#pragma once

#include "cluster/peer/channel.h"

// Nodes connect to each other's RPC port. Both sides prove that they have the cluster's secret in a
// TLS handshake, with that as its pre-shared key. Unless either wants encryption they then go on
// without TLS, which lets the kernel send the log's files by itself.
namespace freshet::cluster {

Transport& TcpTransport();
// Takes over a socket whose first request has asked for this.
Incoming IncomingOverTcp(int socket);

}  // namespace freshet::cluster
