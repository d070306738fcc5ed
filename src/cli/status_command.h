#pragma once

#include "cli/http_client.h"

namespace freshet {

// Prints what is unhealthy and why, and fails if anything is.
Status RunStatusCommand(const ServerOptions& server, bool as_json);

}  // namespace freshet
