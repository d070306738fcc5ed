#pragma once

#include "base/result.h"

namespace freshet {

// Runs a server in a new folder below the current one, and takes rows through all of it. On a
// terminal it then goes on serving. Call it before any thread is started.
Status RunDemo();

}  // namespace freshet
