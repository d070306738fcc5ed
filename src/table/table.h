#pragma once

#include <memory>

#include "base/mutex.h"
#include "catalog/catalog.h"
#include "format/row.h"
#include "format/table_format.h"

namespace freshet {

// One version of a table's description, with the layout of its batches.
struct Table {
  explicit Table(std::shared_ptr<const TableInfo> table)
      : info(std::move(table)),
        format(info->descriptor.schema.columns, info->schema_id(), info->options) {}

  // The columns of this schema or an earlier one.
  [[nodiscard]] Result<std::span<const Field>> ColumnsOf(SchemaId id) const {
    if (const Schema* schema = info->FindSchema(id)) return schema->columns;
    return Fail(Errc::kMalformed, "the batch has schema id {}, but the table's is {}", id,
                format.schema_id);
  }

  // Splits a row of this schema or an earlier one into the columns of this schema.
  [[nodiscard]] Status Decode(SchemaId id, std::string_view row, std::span<Value> values) const {
    if (id == format.schema_id) return DecodeRow(format.kv_format, format.columns(), row, values);
    return DecodeEarlier(id, row, values);
  }

  // The positions in this schema of the columns that a partial write of this schema or an earlier
  // one names. Those that have been dropped are left out.
  [[nodiscard]] Result<std::vector<int32_t>> MapPositions(SchemaId id,
                                                          std::span<const int32_t> positions) const;

  // The format of this schema, or of an earlier one, which it keeps in `space`.
  Result<const TableFormat*> FormatOf(SchemaId id, std::optional<TableFormat>& space) const {
    if (id == format.schema_id) return &format;
    if (!space || space->schema_id != id) space.emplace(TRY(ColumnsOf(id)), id, info->options);
    return &*space;
  }

  // For what the server itself writes. Unless the table asks for more, it is light: zstd's usual
  // level would be a third of a load's work.
  [[nodiscard]] Compression LightCompression(size_t batch_bytes) const {
    constexpr size_t kSmallBatchBytes = 32 << 10;
    if (info->descriptor.properties.contains("table.log.arrow.compression.zstd.level"))
      return format.compression;
    return {batch_bytes < kSmallBatchBytes ? Codec::kNone : format.compression.codec, 1};
  }

  std::shared_ptr<const TableInfo> info;
  TableFormat format;

 private:
  [[nodiscard]] Status DecodeEarlier(SchemaId id, std::string_view row,
                                     std::span<Value> values) const;
};

// The newest version of a table, shared by its buckets. It is never behind the catalog, so a schema
// can be written as soon as it can be seen. Thread-safe.
class CurrentTable {
 public:
  // `catalog` outlives it.
  CurrentTable(const Catalog& catalog, std::shared_ptr<const TableInfo> info)
      : catalog_(catalog), table_(std::make_shared<Table>(std::move(info))) {}

  std::shared_ptr<const Table> Get() {
    const MutexLock lock(mutex_);
    if (const int64_t count = catalog_.alterations(); std::exchange(seen_, count) != count) {
      const auto info = catalog_.GetTable(table_->info->id);
      if (info && *info != table_->info) table_ = std::make_shared<Table>(*info);
    }
    return table_;
  }

 private:
  const Catalog& catalog_;
  Mutex mutex_;
  int64_t seen_ GUARDED_BY(mutex_) = -1;
  std::shared_ptr<const Table> table_ GUARDED_BY(mutex_);
};

}  // namespace freshet
