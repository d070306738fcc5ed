#pragma once

#include "server/http_routes.h"

namespace freshet {

// As JSON: what the server has, and what is unhealthy and why. In a cluster, the jobs and buckets
// are those of all nodes.
Result<std::string> RenderStatus(const HttpServices& services, const Identity& who);

}  // namespace freshet
