#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "format/arrow_message.h"
#include "format/value.h"

namespace freshet {

// Turns an Arrow record batch message back into rows. The layout outlives it.
class ArrowReader {
 public:
  ArrowReader(const ArrowLayout& layout, RowFormat format) : layout_(layout), format_(format) {}

  // Checks and decompresses a message of `rows` rows, which it borrows until the next call.
  Status Open(std::string_view message, int64_t rows);
  // Appends row `row` of the open message to `out`.
  void ReadRow(size_t row, std::string& out) const;

 private:
  void ReadFields(std::span<const Field> fields, size_t node, size_t row, std::string& out) const;
  // The value may borrow from `space`.
  Value Read(size_t index, size_t row, std::string& space) const;
  [[nodiscard]] std::string ReadArray(size_t index, size_t from, size_t to) const;

  const ArrowLayout& layout_;
  RowFormat format_;
  ArrowMessage message_;
  std::vector<std::string> decompressed_;
  std::vector<std::string_view> buffers_;
};

}  // namespace freshet
