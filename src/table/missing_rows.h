#pragma once

#include <span>
#include <string_view>

#include "catalog/catalog.h"
#include "table/bucket.h"

namespace freshet {

// Writes a row for each of the keys that has none. It holds the key's columns, the next
// auto-increment value if the table has one, and nulls. As with BucketWriter::Put(), a commit must
// follow.
Result<OffsetRange> InsertMissingRows(const Catalog& catalog, Bucket& bucket,
                                      std::span<const std::string_view> keys);

}  // namespace freshet
