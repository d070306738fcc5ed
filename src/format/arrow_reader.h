#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "format/arrow_view.h"

namespace freshet {

// Holds the plain buffers of one Arrow record batch message. The layout outlives it.
class ArrowReader {
 public:
  // Checks and decompresses a message of `rows` rows. If `wanted` has a flag for each column, the
  // others are left without rows.
  static Result<ArrowReader> Open(const ArrowLayout& layout, std::string_view message, int64_t rows,
                                  const std::vector<bool>& wanted = {});

  ArrowReader(ArrowReader&&) = default;
  ArrowReader& operator=(ArrowReader&&) = default;

  // Each buffer is aligned to 8 bytes.
  [[nodiscard]] const ArrowView& view() const { return view_; }

 private:
  ArrowReader() = default;

  std::vector<std::string> buffers_;
  ArrowView view_;
};

}  // namespace freshet
