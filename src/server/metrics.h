#pragma once

#include <string>

#include "server/call.h"

namespace freshet {

// The server's figures in Prometheus's text format.
std::string RenderMetrics(const Service& service);

}  // namespace freshet
