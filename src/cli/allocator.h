#pragma once

namespace freshet {

// Gives the system back the freed memory that the allocator keeps for reuse.
void ReleaseFreedMemory();

}  // namespace freshet
