#include "table/internal_buckets.h"

#include <array>

#include "format/row.h"

namespace freshet {

const TableFormat& MarkerFormat() {
  static const Table kTable(DescribeInternal(kMarkerBucket, {}));
  return kTable.format;
}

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
  EncodeRow(MarkerFormat().kv_format, MarkerFormat().columns(),
            std::array{Value::Bytes(""), Value::Bytes(value)}, row);
  return row;
}

Result<std::string_view> ReadInternalRow(std::string_view row) {
  std::array<Value, 2> values;
  TRY(DecodeRow(MarkerFormat().kv_format, MarkerFormat().columns(), row, values));
  return values.back().bytes;
}

Result<std::shared_ptr<const TableInfo>> TableOf(const Catalog& catalog, const BucketId& id) {
  return IsInternal(id) ? DescribeInternal(id, {}) : catalog.GetTable(id.table);
}

}  // namespace freshet
