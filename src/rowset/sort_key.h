#pragma once

#include <span>
#include <string>
#include <vector>

#include "format/arrow_view.h"

// The order of a keyed table's rowsets. `key` has positions among the columns of `rows`.
namespace freshet {

// Appends bytes that compare as the row's key does.
void AppendSortKey(const ArrowView& rows, std::span<const size_t> key, size_t row,
                   std::string& out);

// Rows with the same key keep their order.
void SortByKey(const ArrowView& rows, std::span<const size_t> key, std::vector<uint32_t>& chosen);

}  // namespace freshet
