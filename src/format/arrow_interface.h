#pragma once

#include <memory>

#include "base/result.h"
#include "format/arrow_view.h"

struct ArrowArray;
struct ArrowSchema;

// Arrow's C data interface, through which record batches pass between libraries without a copy.
namespace freshet {

// A view of a record batch, which it borrows. Columns are matched by name, or by position where the
// batch has other names. A column of another type, or a null where none is allowed, is an error.
Result<ArrowView> ImportArrow(const ArrowLayout& layout, const ArrowSchema& schema,
                              const ArrowArray& batch);

// Fills in a record batch of the rows from `begin` to `end`. It keeps `owner` until it is released.
void ExportArrow(const ArrowView& view, size_t begin, size_t end,
                 const std::shared_ptr<const void>& owner, ArrowSchema& schema, ArrowArray& batch);

}  // namespace freshet
