#include "sql/duck/allocator.h"

#include <malloc.h>

#include <atomic>

namespace freshet {
namespace {

using Data = duckdb::PrivateAllocatorData;

std::atomic<uint64_t> used = 0;
std::atomic<uint64_t> limit = UINT64_MAX;

uint8_t* Reallocate(Data*, uint8_t* block, idx_t, idx_t size) {
  const size_t held = malloc_usable_size(block);
  void* moved = size > held && used + (size - held) > limit ? nullptr : std::realloc(block, size);
  if (!moved)
    throw duckdb::OutOfMemoryException("its values take more than %llu MB at once", limit >> 20);
  used += malloc_usable_size(moved) - held;
  return static_cast<uint8_t*>(moved);
}

uint8_t* Allocate(Data* data, idx_t size) { return Reallocate(data, nullptr, 0, size); }

void Free(Data*, uint8_t* block, idx_t) {
  used -= malloc_usable_size(block);
  std::free(block);
}

// Before any thread can have used the one that it replaces.
[[gnu::constructor]] void ReplaceDefaultAllocator() {
  duckdb::Allocator::DefaultAllocatorReference() = NewLimitedAllocator();
}

}  // namespace

duckdb::unique_ptr<duckdb::Allocator> NewLimitedAllocator() {
  return duckdb::make_uniq<duckdb::Allocator>(Allocate, Free, Reallocate, nullptr);
}

void SetAllocatorLimit(uint64_t bytes) { limit = bytes; }

}  // namespace freshet
