#pragma once

#include <span>
#include <string>
#include <vector>

#include "fault.h"
#include "fluss/row.hpp"
#include "format/encodings.h"
#include "format/value.h"

namespace freshet::client {

// Turns what a program has set into checked values of a table's types. They borrow from the row and
// from this, until its next use.
class RowValues {
 public:
  // Takes the fields at these positions, and leaves the others null.
  Done Take(const fluss::GenericRow& row, std::span<const Field> fields, RowFormat format,
            std::span<const size_t> positions);

  std::vector<Value> values;
  size_t bytes = 0;  // About what they take in a batch.

 private:
  std::vector<std::string> spaces_;
};

}  // namespace freshet::client
