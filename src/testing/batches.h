#pragma once

#include <span>
#include <string>
#include <vector>

#include "format/kv_batch.h"
#include "format/table_descriptor.h"
#include "format/table_format.h"
#include "format/value.h"

// Tables and batches for tests.
namespace freshet {

struct Record {
  ChangeType change = ChangeType::kAppend;
  std::string row;

  bool operator==(const Record&) const = default;
};

// The columns are `id BIGINT NOT NULL` and `payload BYTES`.
TableDescriptor PlainTable(int32_t buckets = 1);
// The same, with `id` as the primary key.
TableDescriptor KeyedTable(int32_t buckets = 1);
// Adds the column `day STRING`, and partitions by it.
TableDescriptor Partitioned(TableDescriptor table);
// A nullable column of each type, and nested ones to two levels.
std::vector<Field> ColumnsOfEveryType();
// Each log format and codec, with each KV format. They borrow the columns.
std::vector<TableFormat> EveryFormat(std::span<const Field> columns);

// A row of the tables above, in the table's KV format.
std::string MakeRow(const TableFormat& format, int64_t id, std::string_view payload);
std::string MakeLogBatch(const TableFormat& format, std::span<const std::string> rows,
                         WriterSequence from = {});
std::string MakeKvBatch(std::span<const KvRecord> records, WriterSequence from = {});
// The same batch in version 1, with these bounds for its first column, a BIGINT.
std::string WithStatistics(std::string batch, int64_t min, int64_t max);
// What a fetch of those columns returns for a whole batch.
Result<std::string> Project(const TableFormat& format, std::span<const int32_t> columns,
                            std::string_view batch);
// Checks the CRC of a whole batch and returns its records.
std::vector<Record> RecordsOf(const TableFormat& format, std::string_view batch);

// Mends the CRC of a batch whose bytes were changed, if it has a header.
void ResealLogBatch(std::string& batch);
void ResealKvBatch(std::string& batch);

}  // namespace freshet
