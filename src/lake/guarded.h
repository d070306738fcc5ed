#pragma once

#include <exception>

#include "base/result.h"

namespace freshet {

// The JSON, Parquet and Thrift libraries throw at what they cannot read. This is where that ends.
auto Guarded(const auto& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception& error) {
    return Fail(Errc::kDamaged, "the lake has something that cannot be read: {:.300}",
                error.what());
  }
}

}  // namespace freshet
