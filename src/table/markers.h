#pragma once

#include <optional>
#include <stop_token>
#include <string>

#include "table/bucket_map.h"
#include "table/staging.h"

namespace freshet {

// A value that a transaction sets along with its rows: a label, or a source's position.
struct Marker {
  std::string key;
  std::optional<std::string> value;  // None removes it.
  Timestamp expiry = Timestamp::max();
};

// The markers, which are the rows of an internal keyed bucket. Thread-safe.
class Markers {
 public:
  explicit Markers(BucketMap& buckets) : buckets_(buckets) {}

  // One that has expired is found until it has been removed.
  [[nodiscard]] Result<std::optional<std::string>> Find(std::string_view key) const;
  [[nodiscard]] Part MakePart(std::span<const Marker> markers) const;
  // Outside any transaction, and durable only with the next sync of the bucket.
  Status Set(std::span<const Marker> markers, Timestamp now);
  // Gives `remove` the markers that have expired, some at a time and without their values.
  Status FindExpired(Timestamp now, const std::stop_token& stop,
                     const std::function<Status(std::span<const Marker>)>& remove) const;

  [[nodiscard]] std::shared_ptr<Bucket> bucket() const { return *buckets_.FindAny(kMarkerBucket); }

 private:
  BucketMap& buckets_;
};

// The one value of a row of either internal bucket.
std::string MakeInternalRow(const TableFormat& format, std::string_view value);
Result<std::string_view> ReadInternalRow(const TableFormat& format, std::string_view row);

}  // namespace freshet
