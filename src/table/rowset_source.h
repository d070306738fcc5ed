#pragma once

#include "keys/row_cursor.h"
#include "rowset/rowset.h"
#include "table/bucket.h"

// The ways to write a rowset from what a bucket holds. Each fills in the rowset's metadata, and
// works in a few times `buffer_bytes`.
namespace freshet {

// From the start of `offsets`, as far as is good for one rowset.
Status WriteFromLog(Bucket& bucket, OffsetRange offsets, size_t buffer_bytes, Rowset& rowset);

// From a keyed bucket's rows, for when its log no longer has them all. It is in the key index's
// order, which no reader depends on.
Status WriteFromIndex(const Table& table, RowCursor& rows, size_t buffer_bytes, Rowset& rowset);

// From another replica's rowset, without the rows before `from`, and with the table's current
// columns. It checks all that it reads.
Status WriteFromRowset(const Table& table, const Rowset& source, Offset from, size_t buffer_bytes,
                       Rowset& rowset);

// The primary key, among the stored columns and without those of the partition.
std::vector<size_t> SortKeyOf(const TableInfo& table);

}  // namespace freshet
