#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "format/table_format.h"

// What the fuzzers and their seeds agree on.
namespace freshet::fuzz {

// The first byte of a batch or row input picks one of these.
const std::vector<TableFormat>& Formats();

// The second byte of a batch input.
enum class BatchKind : uint8_t { kLog, kKv };

inline void Require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

}  // namespace freshet::fuzz
