#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace freshet {

// Runs a tiering worker until SIGTERM or Ctrl-C. The arguments are those of Fluss's tiering job:
// `--name value`, `--name=value` or `-Dname=value`.
Status RunTierCommand(const std::vector<std::string>& arguments);

}  // namespace freshet
