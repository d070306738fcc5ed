#include "table/key_rows.h"

#include <ranges>

#include "format/partition_name.h"

namespace freshet {

Result<KeyRows> KeyRows::Make(const Catalog& catalog, const Table& table, const BucketId& bucket) {
  const TableDescriptor& descriptor = table.info->descriptor;
  KeyRows rows;
  rows.codec_ = TRY(KeyCodec::ForStoredKey(descriptor, table.format));
  rows.values_.resize(descriptor.schema.columns.size());
  if (bucket.partition) rows.partition_texts_ = TRY(catalog.GetPartition(*bucket.partition)).values;
  rows.partition_bytes_.resize(rows.partition_texts_.size());
  for (auto [name, text, bytes] :
       std::views::zip(descriptor.partition_key, rows.partition_texts_, rows.partition_bytes_)) {
    const size_t position = *descriptor.schema.Find(name);
    rows.values_[position] =
        TRY(ParsePartitionText(descriptor.schema.columns[position].type, text, bytes));
  }
  return rows;
}

Result<std::span<const Value>> KeyRows::Of(std::string_view key) {
  TRY(codec_.Decode(key, values_));
  return values_;
}

}  // namespace freshet
