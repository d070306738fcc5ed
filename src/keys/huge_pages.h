#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>

namespace freshet {

// For large arrays that are read at random. On huge pages the processor finds a place in one
// without walking the page tables, which in a virtual machine costs more than reading it. They are
// mapped by themselves, as memory that the allocator reused in small pieces would stay resident
// whole.
template <typename T>
struct HugePageAllocator {
  using value_type = T;

  static constexpr size_t kPageBytes = 2 << 20;

  HugePageAllocator() = default;
  template <typename U>
  explicit HugePageAllocator(const HugePageAllocator<U>& /*other*/) {}
  bool operator==(const HugePageAllocator&) const = default;

  // The system aligns only mappings of whole huge pages.
  static size_t BytesFor(size_t count) {
    return (count * sizeof(T) + kPageBytes - 1) & ~(kPageBytes - 1);
  }

  T* allocate(size_t count) {
    if (count * sizeof(T) < kPageBytes) return std::allocator<T>().allocate(count);
    void* pages =
        mmap(nullptr, BytesFor(count), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    madvise(pages, count * sizeof(T) / kPageBytes * kPageBytes, MADV_HUGEPAGE);
    return static_cast<T*>(pages);
  }

  void deallocate(T* array, size_t count) {
    if (count * sizeof(T) < kPageBytes) {
      std::allocator<T>().deallocate(array, count);
    } else {
      munmap(static_cast<void*>(array), BytesFor(count));
    }
  }
};

}  // namespace freshet
