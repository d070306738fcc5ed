#pragma once

#include "catalog/catalog.h"
#include "table/table.h"

// The buckets that transactions need, which are in no catalog: the commit logs, and the keyed
// bucket of the markers.
namespace freshet {

constexpr int32_t kMaxCommitLogs = 16;
constexpr BucketId kMarkerBucket{TableId{0}, std::nullopt, 1};

// The commit logs are numbered from 0, and have all the indexes that the markers leave.
constexpr BucketId CommitLogBucket(int32_t number) {
  return {kMarkerBucket.table, std::nullopt, number < kMarkerBucket.index ? number : number + 1};
}
constexpr bool IsInternal(const BucketId& id) { return id.table == kMarkerBucket.table; }

// A row of an internal bucket is one value of bytes. A marker's key is only in the index and the
// annex.
std::shared_ptr<const TableInfo> DescribeInternal(const BucketId& id, Millis log_ttl);
const TableFormat& MarkerFormat();
std::string MakeInternalRow(std::string_view value);
Result<std::string_view> ReadInternalRow(std::string_view row);

// The table of any bucket, internal or not.
Result<std::shared_ptr<const TableInfo>> TableOf(const Catalog& catalog, const BucketId& id);

}  // namespace freshet
