#pragma once

#include <string>
#include <vector>

#include "base/byte_buffer.h"
#include "format/arrow_view.h"

namespace freshet {

// Encodes the rows of Arrow columns. ArrowWriter::AddEncoded() is the way back. The view outlives
// it. Not thread-safe.
class RowEncoder {
 public:
  RowEncoder(const ArrowView& columns, RowFormat format);

  void Append(size_t row, ByteBuffer& out);

 private:
  const ArrowView& view_;
  RowFormat format_;
  std::string space_;
  std::string encoded_;
};

}  // namespace freshet
