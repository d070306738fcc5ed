#pragma once

// DuckDB counts only its operators' memory, and not the values that expressions make, however
// large. So all that it allocates in this process comes from here, under one limit. That also keeps
// freed memory where the server can release it.
namespace freshet {

duckdb::unique_ptr<duckdb::Allocator> NewLimitedAllocator();

// Beyond it, the query that asks for more fails.
void SetAllocatorLimit(uint64_t bytes);

}  // namespace freshet
