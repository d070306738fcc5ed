#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "table/bucket_reader.h"
#include "table/internal_buckets.h"
#include "table/part.h"

// The markers are the rows of an internal keyed bucket.
namespace freshet {

// A value that a transaction sets along with its rows: a label, or a source's position.
struct Marker {
  std::string key;
  std::optional<std::string> value;  // None removes it.
  Timestamp expiry = Timestamp::max();
};

Part MakeMarkerPart(std::span<const Marker> markers);
// Of a value of the key index.
Result<Marker> DecodeMarker(std::string_view stored);
Result<std::optional<std::string>> LookUpMarker(BucketReader& markers, std::string_view key);
// The name under which a marker is locked. Commit records store it.
int64_t HashOfMarker(std::string_view key);
// Fails with kInUse if a marker that should be missing is there, and otherwise with kConflict.
Status CheckExpected(const Marker& expected, const std::optional<std::string>& found);

// Commits the removals, provided that the markers are still as expected.
using MarkerRemover =
    std::function<Status(std::vector<Marker> removals, std::vector<Marker> expected)>;
// Removes those that have expired, some at a time. One that has been set again meanwhile stays.
Status RemoveExpiredMarkers(class Bucket& markers, Timestamp now, const std::stop_token& stop,
                            const MarkerRemover& remove);

}  // namespace freshet
