#include "cli/allocator.h"

// Sanitizers bring their own allocator.
#ifdef FRESHET_SANITIZED

void freshet::ShareFreedMemory() {}
void freshet::ReleaseFreedMemory() {}
void freshet::KeepFreedMemory() {}

#else

// Makes mimalloc the whole process's allocator, which conda-forge's build leaves to the program.
// glibc's keeps what one thread frees from the others, and so cannot stay within server.memory.
#include <mimalloc-new-delete.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" {

void* malloc(size_t size) noexcept { return mi_malloc(size); }
void* calloc(size_t count, size_t size) noexcept { return mi_calloc(count, size); }
void* realloc(void* block, size_t size) noexcept { return mi_realloc(block, size); }
void free(void* block) noexcept { mi_free(block); }
size_t malloc_usable_size(void* block) noexcept { return mi_usable_size(block); }

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return mi_aligned_alloc(alignment, size);
}
void* memalign(size_t alignment, size_t size) noexcept { return mi_memalign(alignment, size); }
int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  return mi_posix_memalign(block, alignment, size);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// A thread takes back each of its full pages in which it frees a block. What others then free there
// is of use to it alone, so without a limit an idle thread can hold the room of all recent rows.
void freshet::ShareFreedMemory() { mi_option_set(mi_option_page_max_reclaim, 16); }

void freshet::ReleaseFreedMemory() {
  // It collects only what it has put off, and by itself only whole huge pages of that.
  KeepFreedMemory();
  mi_option_set(mi_option_minimal_purge_size, 64);
  mi_collect(true);
  mi_option_set(mi_option_purge_delay, 0);
}

void freshet::KeepFreedMemory() {
  static const int64_t kDelay = mi_option_get(mi_option_purge_delay);
  mi_option_set(mi_option_purge_delay, kDelay);
  mi_option_set(mi_option_minimal_purge_size, 0);
}

#endif
