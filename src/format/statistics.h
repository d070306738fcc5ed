#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "format/value.h"

namespace freshet {

// What a writer says of one column of one batch. A bound that is not known is null.
struct ColumnStatistics {
  size_t column = 0;
  int32_t null_count = -1;  // Negative if not known.
  Value min;
  Value max;
};

// The bounds borrow from `bytes`. A version that Freshet does not know gives no columns.
Result<std::vector<ColumnStatistics>> ParseStatistics(std::span<const Field> columns,
                                                      std::string_view bytes);

}  // namespace freshet
