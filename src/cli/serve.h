#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace freshet {

// Runs the server until SIGTERM or SIGINT. `config` may be empty; `overrides` are "name=value".
// Call it before any thread is started.
Status Serve(const std::string& config, const std::vector<std::string>& overrides);

}  // namespace freshet
