#pragma once

#include "base/result.h"
#include "format/arrow_view.h"

// Checks of the values in plain Arrow buffers. An error names the column.
namespace freshet {

// That there is no null where none is allowed.
Status CheckArrowNulls(const ArrowView& view);
// The same, and that text is UTF-8 and decimals fit their precision.
Status CheckArrowValues(const ArrowView& view);

}  // namespace freshet
