#include "stream/moved_rows.h"

#include "format/key_codec.h"
#include "format/kv_batch.h"
#include "format/row.h"

namespace freshet::stream {

Result<bool> FollowMovedRow(Tables& tables, const BucketReader& bucket, RowFormat format,
                            std::span<Value> row, Arena& arena) {
  const std::shared_ptr<const Table> table = bucket.table();
  const TableInfo& info = *table->info;
  const Generation generation = TRY(info.GenerationOf(bucket.id()));
  // Clients have only ever disagreed on Fluss's own hash.
  if (generation.bucket_count == 1 ||
      (generation.hash != LakeFormat::kNone && generation.hash != LakeFormat::kLance))
    return false;
  const KeyCodec bucket_key = TRY(info.BucketKeyOf(generation));
  std::string key;
  TRY(bucket_key.Encode(row, key));
  BucketId home = bucket.id();
  home.index = bucket_key.BucketOf(key, generation.bucket_count);
  if (home == bucket.id()) return false;

  key.clear();
  TRY(TRY(KeyCodec::ForStoredKey(info.descriptor, info.options)).Encode(row, key));
  std::string value;
  TRY(TRY(tables.FindBucket(home))
          ->Lookup(std::array<std::string_view, 1>{key},
                   [&](std::string_view found) { return value = found, Status(); }));
  if (value.empty()) return false;
  const std::span<const Field> columns = TRY(table->ColumnsOf(SchemaOfValue(value)));
  const std::string_view stored =
      arena.Keep(TRY(TranscodeRow(table->format.kv_format, format, columns, RowOfValue(value))));
  std::vector<Value> values(columns.size());
  TRY(DecodeRow(format, columns, stored, values));
  SchemaMapping(columns, table->format.columns()).Map(values, row);
  return true;
}

}  // namespace freshet::stream
