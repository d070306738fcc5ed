#pragma once

// The build puts this in front of each file of the folder. One of DuckDB's headers destroys a
// unique_ptr before its type is complete, which C++23 notices and C++11 does not.

#include <memory>

namespace duckdb {
struct ActiveTimer;
}

template <>
struct std::default_delete<duckdb::ActiveTimer> {
  void operator()(duckdb::ActiveTimer* timer) const;
};

#include <duckdb/main/profiling_utils.hpp>

inline void std::default_delete<duckdb::ActiveTimer>::operator()(duckdb::ActiveTimer* timer) const {
  delete timer;
}
