#pragma once

#include <span>

#include "fluss.pb.h"
#include "format/predicate.h"

namespace freshet {

// The filter of a fetch, which the result borrows. A filter only saves work, so a part that does
// not fit the columns passes every row.
Predicate ReadFilter(const pb::Predicate& filter, std::span<const Field> columns);

}  // namespace freshet
