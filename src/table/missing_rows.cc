#include "table/missing_rows.h"

#include <ranges>

#include "format/key_codec.h"
#include "format/kv_batch.h"
#include "format/partition_name.h"
#include "format/row.h"

namespace freshet {

Result<OffsetRange> InsertMissingRows(const Catalog& catalog, Bucket& bucket,
                                      std::span<const std::string_view> keys) {
  std::vector<std::string_view> missing;
  TRY(bucket.Lookup(keys, [&, next = keys.begin()](std::string_view value) mutable {
    if (value.empty()) missing.push_back(*next);
    ++next;
    return Status();
  }));
  if (missing.empty()) return OffsetRange();

  const std::shared_ptr<const Table> table = bucket.table();
  const TableFormat& format = table->format;
  const TableDescriptor& descriptor = table->info->descriptor;
  std::vector<Value> values(format.columns().size());
  PartitionInfo partition;
  if (bucket.id().partition) partition = TRY(catalog.GetPartition(*bucket.id().partition));
  std::vector<std::string> spaces(partition.values.size());
  for (auto [name, text, space] :
       std::views::zip(descriptor.partition_key, partition.values, spaces)) {
    const size_t position = *descriptor.schema.Find(name);
    values[position] = TRY(ParsePartitionText(format.columns()[position].type, text, space));
  }

  const KeyCodec codec = TRY(KeyCodec::ForStoredKey(descriptor, format));
  KvBatchBuilder batch(format.schema_id);
  std::string row;
  for (const std::string_view key : missing) {
    TRY(codec.Decode(key, values));
    row.clear();
    EncodeRow(format.kv_format, format.columns(), values, row);
    batch.Add({key, row});
  }
  return bucket.Put(std::move(batch).Finish({}), {.merge = MergeMode::kKeyOnly});
}

}  // namespace freshet
