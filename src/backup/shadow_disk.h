#pragma once

#include "base/disk.h"

namespace freshet::backup {

// A disk that shows the files of `real` and keeps all changes to itself, in memory. Writing the
// bytes that a file already has costs none. `real` outlives it. It is for one thread.
std::unique_ptr<Disk> NewShadowDisk(Disk& real);

}  // namespace freshet::backup
