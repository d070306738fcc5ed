#pragma once

#include <string>

#include "server/http_routes.h"

namespace freshet {

// The server's figures in Prometheus's text format.
std::string RenderMetrics(const HttpServices& services);

}  // namespace freshet
