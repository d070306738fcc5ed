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
// Gives `remove` the markers that have expired, some at a time and without their values.
Status FindExpiredMarkers(class Bucket& markers, Timestamp now, const std::stop_token& stop,
                          const std::function<Status(std::span<const Marker>)>& remove);

}  // namespace freshet
