#pragma once

namespace freshet {

// Lets any thread reuse what another has allocated and is now free.
void ShareFreedMemory();
// Gives the system back the freed memory that the allocator keeps for reuse, and from now on
// whatever is freed.
void ReleaseFreedMemory();
// Has it keep freed memory for a moment again.
void KeepFreedMemory();

}  // namespace freshet
