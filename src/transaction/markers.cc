#include "transaction/markers.h"

#include "catalog/stored_value.h"
#include "table/bucket.h"

namespace freshet {
namespace {

constexpr uint32_t kMarkerVersion = 1;
constexpr size_t kRemovedAtOnce = 4096;

}  // namespace

Part MakeMarkerPart(std::span<const Marker> markers) {
  KvBatchBuilder batch(MarkerFormat().schema_id);
  for (const Marker& marker : markers) {
    std::string value = NewValue(kMarkerVersion);
    Put<Timestamp>(value, marker.expiry);
    PutSized(value, marker.value.value_or(""));
    batch.Add({marker.key, marker.value ? MakeInternalRow(value) : ""});
  }
  return {{.table = kMarkerBucket.table, .bucket = kMarkerBucket.index},
          std::move(batch).Finish({})};
}

Result<Marker> DecodeMarker(std::string_view stored) {
  Marker marker;
  TRY(ReadValue("a marker", kMarkerVersion, TRY(ReadInternalRow(RowOfValue(stored))),
                [&](ByteReader& in) {
                  marker.expiry = in.Get<Timestamp>();
                  marker.value = in.Sized();
                }));
  return marker;
}

Result<std::optional<std::string>> LookUpMarker(BucketReader& markers, std::string_view key) {
  std::optional<std::string> value;
  TRY(markers.Lookup({&key, 1}, [&](std::string_view stored) -> Status {
    if (!stored.empty()) value = TRY(DecodeMarker(stored)).value;
    return {};
  }));
  return value;
}

int64_t HashOfMarker(std::string_view key) { return -1 - int64_t{Crc32c(key)}; }

Status CheckExpected(const Marker& expected, const std::optional<std::string>& found) {
  if (found == expected.value) return {};
  if (!expected.value) return Fail(Errc::kInUse, "another writer has set {}", expected.key);
  return Fail(Errc::kConflict, "another node has taken over {}", expected.key);
}

Status RemoveExpiredMarkers(Bucket& markers, Timestamp now, const std::stop_token& stop,
                            const MarkerRemover& remove) {
  const auto rows = TRY(markers.Capture());
  for (bool more = true; more && !stop.stop_requested();) {
    std::vector<Marker> removals;
    std::vector<Marker> expected;
    more = TRY(rows->Visit([&](const KeyStore::Row& row) {
      if (removals.size() == kRemovedAtOnce || stop.stop_requested()) return false;
      if (const auto marker = DecodeMarker(row.value); marker && marker->expiry <= now) {
        removals.push_back({std::string(row.key)});
        expected.push_back({std::string(row.key), marker->value});
      }
      return true;
    }));
    if (removals.empty()) continue;
    // After a conflict, the next sweep removes the others.
    if (const Status removed = remove(std::move(removals), std::move(expected));
        !removed && removed.error().code != Errc::kConflict)
      return removed;
  }
  return {};
}

}  // namespace freshet
