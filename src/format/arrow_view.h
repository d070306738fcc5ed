#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "format/arrow_layout.h"
#include "format/encodings.h"
#include "format/value.h"

namespace freshet {

// Plain Arrow buffers that hold sound rows of a layout. It borrows both.
struct ArrowView {
  struct Node {
    size_t length = 0;
    size_t skipped = 0;              // The elements of each buffer that come before the first.
    const char* validity = nullptr;  // Null if no value is.
    const char* offsets = nullptr;
    const char* values = nullptr;

    [[nodiscard]] bool IsNull(size_t row) const {
      return validity != nullptr && !GetBit(validity, skipped + row);
    }
    [[nodiscard]] uint32_t Offset(size_t row) const {
      return Load<uint32_t>(offsets + (skipped + row) * sizeof(uint32_t));
    }
  };

  // A nested value is given as rows of `format` encode it. The value may borrow from `space`.
  Value Read(size_t node, size_t row, RowFormat format, std::string& space) const;
  // Appends the row to `out`.
  void ReadRow(size_t row, RowFormat format, std::string& out) const;
  // About how many bytes these rows take.
  [[nodiscard]] size_t Size(size_t begin, size_t end) const;

  const ArrowLayout* layout = nullptr;
  std::vector<Node> nodes;
};

}  // namespace freshet
