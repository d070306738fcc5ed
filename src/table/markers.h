#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "catalog/catalog.h"
#include "table/bucket_reader.h"
#include "table/staging.h"

// The markers are the rows of an internal keyed bucket.
namespace freshet {

// A value that a transaction sets along with its rows: a label, or a source's position.
struct Marker {
  std::string key;
  std::optional<std::string> value;  // None removes it.
  Timestamp expiry = Timestamp::max();
};

// A row of either internal bucket is one value of bytes. A marker's key is only in the index and
// the annex.
std::shared_ptr<const TableInfo> DescribeInternal(const BucketId& id, Millis log_ttl);
// The table of any bucket, internal or not.
Result<std::shared_ptr<const TableInfo>> TableOf(const Catalog& catalog, const BucketId& id);
std::string MakeInternalRow(std::string_view value);
Result<std::string_view> ReadInternalRow(std::string_view row);

Part MakeMarkerPart(std::span<const Marker> markers);
// Of a value of the key index.
Result<Marker> DecodeMarker(std::string_view stored);
Result<std::optional<std::string>> LookUpMarker(BucketReader& markers, std::string_view key);
// The name under which a marker is locked. It is negative, so no table has it.
TableId HashOfMarker(std::string_view key);
// Fails with kInUse if a marker that should be missing is there, and otherwise with kConflict.
Status CheckExpected(const Marker& expected, const std::optional<std::string>& found);

// Commits the removals, provided that the markers are still as expected.
using MarkerRemover =
    std::function<Status(std::vector<Marker> removals, std::vector<Marker> expected)>;
// Removes those that have expired, some at a time. One that has been set again meanwhile stays.
Status RemoveExpiredMarkers(class Bucket& markers, Timestamp now, const std::stop_token& stop,
                            const MarkerRemover& remove);

}  // namespace freshet
