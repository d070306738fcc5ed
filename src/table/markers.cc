#include "table/markers.h"

#include <array>

#include "catalog/stored_value.h"
#include "format/row.h"
#include "table/bucket.h"

namespace freshet {
namespace {

constexpr uint32_t kMarkerVersion = 1;
constexpr size_t kRemovedAtOnce = 4096;

const TableFormat& InternalFormat() {
  static const Table kTable(DescribeInternal(kMarkerBucket, {}));
  return kTable.format;
}

}  // namespace

std::shared_ptr<const TableInfo> DescribeInternal(const BucketId& id, Millis log_ttl) {
  const bool markers = id == kMarkerBucket;
  auto info = std::make_shared<TableInfo>(id.table,
                                          TablePath{"__freshet", markers ? "markers" : "commits"});
  Schema& schema = info->descriptor.schema;
  schema.columns = {{"key", {.kind = TypeKind::kBytes}}, {"value", {.kind = TypeKind::kBytes}}};
  if (markers) schema.primary_key = {"key"};
  info->options.log_format = LogFormat::kCompacted;
  info->options.changelog_image = ChangelogImage::kWal;
  info->options.log_ttl = log_ttl;
  return info;
}

std::string MakeInternalRow(std::string_view value) {
  std::string row;
  EncodeRow(InternalFormat().kv_format, InternalFormat().columns(),
            std::array{Value::Bytes(""), Value::Bytes(value)}, row);
  return row;
}

Result<std::string_view> ReadInternalRow(std::string_view row) {
  std::array<Value, 2> values;
  TRY(DecodeRow(InternalFormat().kv_format, InternalFormat().columns(), row, values));
  return values.back().bytes;
}

Part MakeMarkerPart(std::span<const Marker> markers) {
  KvBatchBuilder batch(InternalFormat().schema_id);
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

TableId HashOfMarker(std::string_view key) { return TableId{-1 - int64_t{Crc32c(key)}}; }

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

Result<std::shared_ptr<const TableInfo>> TableOf(const Catalog& catalog, const BucketId& id) {
  return IsInternal(id) ? DescribeInternal(id, {}) : catalog.GetTable(id.table);
}

}  // namespace freshet
