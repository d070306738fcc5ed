#pragma once

#include <memory>
#include <mutex>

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
    if (const auto width = info->WidthOf(id)) return format.columns().first(*width);
    return Fail(Errc::kMalformed, "the batch has schema id {}, but the table's is {}", id,
                format.schema_id);
  }

  // Splits a row of this schema or an earlier one. Columns that its schema lacks are null.
  [[nodiscard]] Status Decode(SchemaId id, std::string_view row, std::span<Value> values) const {
    const std::span<const Field> columns = TRY(ColumnsOf(id));
    std::ranges::fill(values.subspan(columns.size()), Value{});
    return DecodeRow(format.kv_format, columns, row, values);
  }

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
};

// The newest version of a table, shared by its buckets. It is never behind the catalog, so a schema
// can be written as soon as it can be seen. Thread-safe.
class CurrentTable {
 public:
  // `catalog` outlives it.
  CurrentTable(const Catalog& catalog, std::shared_ptr<const TableInfo> info)
      : catalog_(catalog), table_(std::make_shared<Table>(std::move(info))) {}

  std::shared_ptr<const Table> Get() {
    const std::scoped_lock lock(mutex_);
    if (const int64_t count = catalog_.alterations(); std::exchange(seen_, count) != count) {
      const auto info = catalog_.GetTable(table_->info->id);
      if (info && *info != table_->info) table_ = std::make_shared<Table>(*info);
    }
    return table_;
  }

 private:
  const Catalog& catalog_;
  std::mutex mutex_;
  int64_t seen_ = -1;
  std::shared_ptr<const Table> table_;
};

}  // namespace freshet
