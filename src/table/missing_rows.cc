#include "table/missing_rows.h"

#include "format/kv_batch.h"
#include "format/row.h"
#include "table/key_rows.h"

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
  KeyRows rows = TRY(KeyRows::Make(catalog, *table, bucket.id()));
  KvBatchBuilder batch(format.schema_id);
  std::string row;
  for (const std::string_view key : missing) {
    row.clear();
    EncodeRow(format.kv_format, format.columns(), TRY(rows.Of(key)), row);
    batch.Add({key, row});
  }
  return bucket.writer().Put(std::move(batch).Finish({}), {.merge = MergeMode::kKeyOnly});
}

}  // namespace freshet
