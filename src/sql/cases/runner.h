#pragma once

#include <string_view>

#include "base/result.h"

namespace freshet::cases {

// Runs a file's records (see script.h) in one session of a new simulated node, up to the first that
// does not do what is expected. The error then starts with `file` and that record's line.
//
// The node does no background work, so rowsets are built only by ADMIN COMPACT TABLE. Its clock
// moves on by a second for each record.
Status RunScript(std::string_view file, std::string_view text);

}  // namespace freshet::cases
